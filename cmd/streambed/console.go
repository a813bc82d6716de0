package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// A console writes results to standard output, and everything else to standard error.
type console struct {
	// out keeps its first error, which run reports.
	out  *bufio.Writer
	json bool

	// mu guards standard error, and drawn, the width of a progress line that is on it.
	mu    sync.Mutex
	drawn int
}

func newConsole() *console { return &console{out: bufio.NewWriterSize(os.Stdout, 64<<10)} }

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func (c *console) addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON, one object on each line")
}

// linef prints one line of the result.
func (c *console) linef(format string, args ...any) {
	_, _ = c.out.Write(append(appendPrintable(c.out.AvailableBuffer(), fmt.Appendf(nil, format, args...)), '\n'))
}

// printJSON prints one line of the result. No type given to it can fail to marshal.
func (c *console) printJSON(value any) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	c.linef("%s", bytes.TrimSpace(text.Bytes()))
}

// result prints value under --json, and else the sentence.
func (c *console) result(value any, format string, args ...any) {
	if c.json {
		c.printJSON(value)
	} else {
		c.linef(format, args...)
	}
}

// notef tells the user something, after the results so far.
func (c *console) notef(format string, args ...any) {
	_ = c.out.Flush()
	_, _ = c.Write([]byte(printable(fmt.Sprintf(format, args...)) + "\n"))
}

// libraryPrefix matches the prefix that the library puts on each error in a chain, and not the end of a name such as schema=streambed.
var libraryPrefix = regexp.MustCompile(`(?m)(^\s*|[:;] |\()(streambed: )+`)

// plainError drops those prefixes, and names a cancellation as a user sees it.
func plainError(err error) string {
	return strings.ReplaceAll(libraryPrefix.ReplaceAllString(err.Error(), "$1"), context.Canceled.Error(), "interrupted")
}

// fail reports an error, which may have several lines.
func (c *console) fail(err error) {
	for line := range strings.Lines("streambed: " + plainError(err)) {
		c.notef("%s", strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  "))
	}
}

// Write writes to standard error, in place of any progress line.
func (c *console) Write(text []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.erase()
	return os.Stderr.Write(text)
}

// logger writes to standard error.
func (c *console) logger() *slog.Logger { return slog.New(slog.NewTextHandler(c, nil)) }

// erase is called with mu held.
func (c *console) erase() {
	if c.drawn > 0 {
		fmt.Fprintf(os.Stderr, "\r%*s\r", c.drawn, "")
		c.drawn = 0
	}
}

// confirm asks before something that cannot be undone.
func (c *console) confirm(ctx context.Context, action string) error {
	if !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
		return exitRefused.errorf("this would %s; there is no terminal to ask on, so pass --yes", action)
	}
	_, _ = fmt.Fprintf(c, "This will %s.\nIt cannot be undone. Go on? [y/N] ", printable(action))
	return interruptible(ctx, func() error {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is a no.
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
			return exitRefused.errorf("nothing was changed")
		}
		return nil
	})
}
