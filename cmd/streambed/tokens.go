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

const maxSecretFileBytes = 1 << 20

// readTokens returns the tokens in a file, one on each line, or else in a variable.
func readTokens(path, variable string) ([]string, error) {
	tokens, err := readSecrets("token", path, variable)
	for _, token := range tokens {
		if err := access.ValidateToken(token); err != nil {
			return nil, fmt.Errorf("in %s: %w; it holds only tokens, one on each line", secretSource("token", path, variable), err)
		}
	}
	return tokens, err
}

// readSecrets returns the lines of a file, or else of a variable, that are not blank. Its errors call each a what.
// A source that is given but empty is an error, since to a server no tokens means open to all.
func readSecrets(what, path, variable string) (secrets []string, _ error) {
	text, given := os.LookupEnv(variable)
	if path != "" {
		var err error
		given = true
		if text, err = readSecretFile(path); err != nil {
			// The path is left out, in case it is a secret given by mistake.
			if failure, ok := errors.AsType[*fs.PathError](err); ok {
				err = failure.Err
			}
			return nil, fmt.Errorf("reading the %s file: %w; name a file that holds the %[1]s, or set $%[3]s", what, err, variable)
		}
	}
	for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if secret := strings.TrimSpace(line); secret != "" {
			secrets = append(secrets, secret)
		}
	}
	if given && secrets == nil {
		return nil, fmt.Errorf("%s is empty; make a %s with 'openssl rand -hex 32'", secretSource(what, path, variable), what)
	}
	return secrets, nil
}

func secretSource(what, path, variable string) string {
	if path != "" {
		return "the " + what + " file"
	}
	return "$" + variable
}

func readSecretFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(io.LimitReader(savedtext.NewReader(file), maxSecretFileBytes+1))
	if len(text) > maxSecretFileBytes {
		err = errors.New("it is over " + size(maxSecretFileBytes))
	}
	return string(text), errors.Join(err, file.Close())
}
