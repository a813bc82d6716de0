package savedtext_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/internal/savedtext"
)

func TestHalfACharacterOfUTF16IsRefused(t *testing.T) {
	const good = "\xff\xfea\x00\xfd\xff\x3d\xd8\x00\xde"
	for bad, want := range map[string]error{
		"": nil, "b": savedtext.ErrNotUTF16, "\x3d\xd8": savedtext.ErrNotUTF16, "\x3d\xd8b\x00": savedtext.ErrNotUTF16, "\x00\xdeb\x00": savedtext.ErrNotUTF16,
	} {
		for _, r := range []io.Reader{strings.NewReader(good + bad), iotest.OneByteReader(strings.NewReader(good + bad))} {
			text, err := io.ReadAll(savedtext.NewReader(r))
			require.Equal(t, want, err, "%q", bad)
			require.Equal(t, "a\uFFFD😀", string(text))
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat(" ", len(p))), nil }

func TestReadAllStopsAtItsLimit(t *testing.T) {
	text, err := savedtext.ReadAll(strings.NewReader("four"), 4)
	require.NoError(t, err)
	require.Equal(t, "four", string(text))
	_, err = savedtext.ReadAll(endless{}, 1<<20)
	require.EqualError(t, err, "it is over the limit of 1.0 MiB")
}
