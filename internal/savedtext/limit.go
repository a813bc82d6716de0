package savedtext

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"github.com/dustin/go-humanize"
)

// ErrTooLarge is returned by [ReadAll].
var ErrTooLarge = errors.New("it is over the limit")

// ReadAll returns all of r as UTF-8, unless it was saved as more than limit bytes. A file that large is not read at all.
func ReadAll(r io.Reader, limit int64) ([]byte, error) {
	tooLarge := fmt.Errorf("%w of %s", ErrTooLarge, humanize.IBytes(uint64(limit)))
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > limit {
			return nil, tooLarge
		}
	}
	text, err := io.ReadAll(zeroRefuser{NewReader(http.MaxBytesReader(nil, io.NopCloser(r), limit))})
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, tooLarge
	}
	return text, err
}

// zeroRefuser ends the reading of a device or a binary file long before the limit would.
type zeroRefuser struct{ io.Reader }

func (r zeroRefuser) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if bytes.IndexByte(p[:n], 0) >= 0 {
		return 0, errors.New("it has a zero byte, so it is not text")
	}
	return n, err
}
