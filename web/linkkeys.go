package web

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/streambed/streambed"
)

const (
	// linkAudience keeps a token that was signed for another purpose with the same key from being a link.
	linkAudience = "streambed:read"
	// maxTokenBytes leaves a link within the 8 KiB that proxies allow for the first line of a request.
	maxTokenBytes = 4096

	// minKeyLength is the size of the hash, which is the least that RFC 7518 allows.
	minKeyLength = 32
	// minKeyVariety is fewer different characters than any random key has.
	minKeyVariety = 8
)

var (
	// keyText leaves out quotes, commas and comments, which would become part of a key in silence.
	keyText = regexp.MustCompile(`^[A-Za-z0-9+/_-]+={0,2}$`)

	linkMethod = jwt.SigningMethodHS256
	linkParser = jwt.NewParser(
		jwt.WithValidMethods([]string{linkMethod.Alg()}), jwt.WithAudience(linkAudience), jwt.WithExpirationRequired(), jwt.WithStrictDecoding(),
	)

	errBadLink = fmt.Errorf("%w: the link is damaged, or was not signed with one of this server's keys", ErrUnauthorized)
)

// linkClaims are a [Link] as the claims of a JSON Web Token.
type linkClaims struct {
	jwt.RegisteredClaims
	Stream streambed.Name `json:"stream"`
	AnyRun bool           `json:"anyRun,omitempty"`
	Topics []string       `json:"topics,omitempty"`
}

// LinkKeys sign and check a [Link]. Give them to a handler in [Options.LinkKeys].
type LinkKeys struct{ set jwt.VerificationKeySet }

// NewLinkKeys returns keys of which the first signs and all are accepted, so that one can be replaced with no link failing.
// Each is random text of 32 characters or more, in hexadecimal or base64, such as `openssl rand -hex 32` prints.
func NewLinkKeys(keys ...string) (*LinkKeys, error) {
	if len(keys) == 0 {
		return nil, fmt.Errorf("%w: links need a key; make one with 'openssl rand -hex 32'", streambed.ErrInvalid)
	}
	k := new(LinkKeys)
	for i, key := range keys {
		key = strings.TrimSpace(key)
		if fault := faultOf(key); fault != "" {
			return nil, fmt.Errorf("%w: link key %d %s; make one with 'openssl rand -hex 32'", streambed.ErrInvalid, i+1, fault)
		}
		k.set.Keys = append(k.set.Keys, []byte(key))
	}
	return k, nil
}

// faultOf says what is wrong with a key, if anything. Whoever has a link can try guesses at its key with no server.
func faultOf(key string) string {
	switch {
	case len(key) < minKeyLength:
		return fmt.Sprintf("is shorter than %d characters", minKeyLength)
	case !keyText.MatchString(key):
		return "has a character that is in neither hexadecimal nor base64"
	case len(slices.Compact(slices.Sorted(slices.Values([]byte(key))))) < minKeyVariety:
		return "is not random"
	}
	return ""
}

// URL returns a link as a path and a query, to put after the address at which a [Handler] is mounted.
// A reader adds its own parameters, such as "&offset=-1&live=sse".
func (k *LinkKeys) URL(link Link) (string, error) {
	token, err := k.Sign(link)
	if err != nil {
		return "", err
	}
	location, separator := "/"+urlOf(link.Stream), "?"
	if strings.Contains(location, "?") {
		separator = "&"
	}
	return location + separator + linkParameter + "=" + token, nil
}

// Sign returns a link's token alone, for [LinkKeys.Check]. It is safe in a URL or a header. It is not encrypted, so its holder can see what it opens.
func (k *LinkKeys) Sign(link Link) (token string, _ error) {
	if k == nil || len(k.set.Keys) == 0 {
		return "", fmt.Errorf("%w: there is no key to sign with; get LinkKeys from NewLinkKeys", streambed.ErrInvalid)
	}
	if err := link.validate(); err != nil {
		return "", err
	}
	expires := jwt.NewNumericDate(link.Expires)
	if !expires.After(time.Now()) {
		return "", fmt.Errorf("%w: a link needs a time to expire at, a second or more from now", streambed.ErrInvalid)
	}
	registered := jwt.RegisteredClaims{Audience: jwt.ClaimStrings{linkAudience}, ExpiresAt: expires}
	token, err := jwt.NewWithClaims(linkMethod, linkClaims{registered, link.Stream, link.AnyRun, link.Topics}).SignedString(k.set.Keys[0])
	if len(token) > maxTokenBytes {
		return "", &streambed.LimitError{What: "bytes in a link", Size: len(token), Limit: maxTokenBytes}
	}
	return token, err
}

// Check returns the link that a token holds, if it opens these topics of a stream. With no topics it must open them all.
// It is for a handler of your own, which should end its response at the link's Expires.
//
// The error matches [ErrUnauthorized] or [ErrForbidden]. It has no part of the token, so it is fit to send and to log.
func (k *LinkKeys) Check(token string, stream streambed.Name, topics ...string) (Link, error) {
	link, err := k.parse(token)
	if err == nil {
		err = link.opens(stream, topics)
	}
	if err != nil {
		return Link{}, err
	}
	return link, nil
}

// parse leaves out the parser's own errors, which can quote the token.
func (k *LinkKeys) parse(token string) (Link, error) {
	if k == nil || len(token) > maxTokenBytes {
		return Link{}, errBadLink
	}
	var claims linkClaims
	_, err := linkParser.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return k.set, nil })
	switch {
	case errors.Is(err, jwt.ErrTokenExpired):
		return Link{}, errLinkExpired
	case errors.Is(err, jwt.ErrTokenInvalidClaims):
		return Link{}, fmt.Errorf("%w: a link needs the claim exp, aud must be %q, and any nbf must have passed", ErrUnauthorized, linkAudience)
	case err != nil:
		return Link{}, errBadLink
	}
	// Another program may have signed it.
	link := Link{Stream: claims.Stream, AnyRun: claims.AnyRun, Topics: claims.Topics, Expires: claims.ExpiresAt.Time}
	if err := link.validate(); err != nil {
		return Link{}, fmt.Errorf("%w: %s", ErrUnauthorized, err.Error())
	}
	return link, nil
}
