// Package access holds the rules that keep a served store safe by default. The
// gRPC and HTTP listeners share them.
//
// The zero [Config] serves this machine alone, and lets everyone on it read and
// write. Any other address needs a token, and either TLS or the word that a
// proxy provides it.
package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// DefaultMaxConnections is the bound on a listener's connections if [Config] sets none.
const DefaultMaxConnections = 10_000

// A Config says who may connect, and what they may do.
type Config struct {
	// ReadTokens may read every stream, and WriteTokens may also change and delete
	// them. Once there is a token of either kind every caller needs one, on loopback too.
	ReadTokens, WriteTokens []string
	// TLS, if set, encrypts every connection. It needs a certificate.
	TLS *tls.Config
	// BehindProxy allows an address other than loopback without TLS, for a
	// listener that only a proxy which ends TLS can reach. A token is still needed.
	BehindProxy bool
	// MaxConnections bounds the open connections of each listener. Further ones
	// wait to be accepted. 0 means [DefaultMaxConnections].
	MaxConnections int
}

// A Level is what a caller may do. Each includes those below it.
type Level uint8

// The levels.
const (
	// None may do nothing.
	None Level = iota
	// Read may list, describe, read and follow.
	Read
	// Write may also create, append, truncate, close and delete.
	Write
)

// Check returns what the holder of token may do. With no tokens configured that
// is [Write]. The time it takes does not depend on how near the token is to a real one.
func (c Config) Check(token string) Level {
	if !c.hasTokens() {
		return Write
	}
	// Hashes have one length, so comparing them does not give away a token's.
	given := sha256.Sum256([]byte(token))
	matches := func(tokens []string) bool {
		found := 0
		for _, t := range tokens {
			want := sha256.Sum256([]byte(t))
			found |= subtle.ConstantTimeCompare(given[:], want[:])
		}
		return found == 1 && token != ""
	}
	switch read, write := matches(c.ReadTokens), matches(c.WriteTokens); {
	case write:
		return Write
	case read:
		return Read
	}
	return None
}

// Bearer returns the token in the value of an Authorization header, or "" if it has none.
func Bearer(authorization string) string {
	scheme, token, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// ValidateToken says why token cannot be sent in a header, if so. The error does not show it.
func ValidateToken(token string) error {
	if token == "" {
		return errors.New("access: a token is empty")
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("access: a token has a space, a line break or a character outside ASCII")
	}
	return nil
}

func (c Config) hasTokens() bool { return len(c.ReadTokens)+len(c.WriteTokens) > 0 }

func (c Config) validate() error {
	for _, token := range slices.Concat(c.ReadTokens, c.WriteTokens) {
		if err := ValidateToken(token); err != nil {
			return err
		}
	}
	switch {
	case slices.ContainsFunc(c.ReadTokens, func(t string) bool { return slices.Contains(c.WriteTokens, t) }):
		return errors.New("access: a read-only token is also a read-write token; give each its own")
	case c.MaxConnections < 0:
		return fmt.Errorf("access: the bound of %d connections is negative", c.MaxConnections)
	case c.TLS != nil && len(c.TLS.Certificates) == 0 && c.TLS.GetCertificate == nil && c.TLS.GetConfigForClient == nil:
		return errors.New("access: the TLS configuration has no certificate")
	}
	return nil
}
