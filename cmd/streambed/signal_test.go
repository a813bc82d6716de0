package main

import (
	"bufio"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAClosedPipeEndsQuietly(t *testing.T) {
	bothWays(t, func(t *testing.T, via reach) {
		sh := via(t, newStore(t, nil))
		sh.feed(numbers(0, 50_000), "append", "n").exits(exitDone)
		head, pipe, err := os.Pipe()
		require.NoError(t, err)
		tail := sh.prepare("tail", "n", "--all")
		tail.Stdout = pipe
		tail.start()
		require.NoError(t, pipe.Close())
		first, err := bufio.NewReader(head).ReadString('\n')
		require.NoError(t, err)
		require.True(t, strings.HasPrefix(first, "0  "), first)
		require.NoError(t, head.Close())
		require.Empty(t, tail.exits(exitDone).stderr.String())
	})
}

func TestAnInterruptedAppendSaysWhatItWrote(t *testing.T) {
	bothWays(t, func(t *testing.T, via reach) {
		const lines = 100_000
		sh := via(t, newStore(t, nil))
		p := sh.prepare("append", "n", "--producer", "job")
		stdin := p.pipe()
		p.start()
		// This is more than a pipe holds, so some of it has been read when the write returns.
		_, err := io.WriteString(stdin, strings.ReplaceAll(numbers(0, lines), "\n", "\n\n"))
		require.NoError(t, err)
		p.signal(os.Interrupt).exits(exitInterrupted)

		written := strings.Count(sh.ok("tail", "n", "--all", "--values"), "\n")
		require.Contains(t, p.stderr.String(), "written through "+place{name: "standard input", line: int64(2*written - 1)}.String()+", and no further")
		sh.feed(numbers(0, lines+1), "append", "n", "--producer", "job").exits(exitDone)
		require.Equal(t, numbers(0, lines+1), sh.ok("tail", "n", "--all", "--values"))
	})
}
