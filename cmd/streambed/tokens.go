package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/streambed/streambed/access"
	"github.com/streambed/streambed/internal/savedtext"
)

const maxTokenFileBytes = 1 << 20

// readTokens returns the tokens in a file, one on each line, or else in a variable.
// One that is given but empty is an error, since to a server no tokens means open to all.
func readTokens(path, variable string) (tokens []string, _ error) {
	source := "$" + variable
	text, given := os.LookupEnv(variable)
	if path != "" {
		var err error
		source, given = "the token file", true
		if text, err = readTokenFile(path); err != nil {
			// The path is left out, in case it is a token given by mistake.
			if failure, ok := errors.AsType[*fs.PathError](err); ok {
				err = failure.Err
			}
			return nil, fmt.Errorf("reading the token file: %w; name a file that holds the token, or set $%s", err, variable)
		}
	}
	for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if token := strings.TrimSpace(line); token != "" {
			if err := access.ValidateToken(token); err != nil {
				return nil, fmt.Errorf("in %s: %w; it holds only tokens, one on each line", source, err)
			}
			tokens = append(tokens, token)
		}
	}
	if given && tokens == nil {
		return nil, fmt.Errorf("%s is empty; make a token with 'openssl rand -hex 32'", source)
	}
	return tokens, nil
}

func readTokenFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(io.LimitReader(savedtext.NewReader(file), maxTokenFileBytes+1))
	if len(text) > maxTokenFileBytes {
		err = errors.New("it is over " + size(maxTokenFileBytes))
	}
	return string(text), errors.Join(err, file.Close())
}
