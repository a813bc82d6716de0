package channel

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/streambed/streambed"
)

// ErrNotAllowed refuses a callback to a destination that the operator has not allowed.
var ErrNotAllowed = errors.New("streambed: the callback's destination is not allowed")

// Allowed are the destinations that callbacks may go to. Each is a URL, such as
// "https://hooks.example.com/streambed", that allows its scheme, host and port, at its path and below.
type Allowed []string

// Validate returns an error matching [streambed.ErrInvalid] if one is not such a URL.
func (all Allowed) Validate() error {
	for _, text := range all {
		if u, err := parseURL(text); err != nil || u.RawQuery != "" || u.Fragment != "" || strings.Contains(u.Host+u.Path, "*") {
			return fmt.Errorf("%w: an allowed destination is an http or https URL with no user, query or wildcard, not %q", streambed.ErrInvalid, text)
		}
	}
	return nil
}

// Check returns an error matching [ErrNotAllowed], or [streambed.ErrInvalid], unless a callback may go to this URL.
func (all Allowed) Check(callback string) error {
	to, err := parseURL(callback)
	if err = cmp.Or(all.Validate(), err); err != nil {
		return err
	}
	if !slices.ContainsFunc(all, func(text string) bool {
		allowed, _ := parseURL(text) // It has passed Validate.
		return origin(allowed) == origin(to) && strings.HasPrefix(to.EscapedPath()+"/", strings.TrimSuffix(allowed.EscapedPath(), "/")+"/")
	}) {
		return fmt.Errorf("%w: %s; the operator can allow it with provider.AllowCallbacks", ErrNotAllowed, public(to))
	}
	return nil
}

// parseURL's errors do not quote the URL, which may hold a secret.
func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "":
		return nil, fmt.Errorf("%w: a callback's URL starts with http:// or https:// and a host", streambed.ErrInvalid)
	case u.User != nil:
		return nil, fmt.Errorf("%w: a callback's URL has no user; give it an Authorization header", streambed.ErrInvalid)
	case slices.Contains(strings.FieldsFunc(u.Path, func(r rune) bool { return strings.ContainsRune(`/\;`, r) }), ".."):
		return nil, fmt.Errorf("%w: a callback's path has no \"..\"", streambed.ErrInvalid)
	}
	return u, nil
}

func origin(u *url.URL) [3]string {
	return [...]string{u.Scheme, strings.ToLower(u.Hostname()), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])}
}

// public returns the part of a URL that may be shown.
func public(u *url.URL) string { return u.Scheme + "://" + u.Host + u.EscapedPath() }
