package web

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

const asActivity = "POST /v1/workflow/w?run=r&as=a&attempt=2&scheduled=7&sequence=3"

// A trusting provider takes every attempt for a running one, and keeps what it is given.
type trusting struct {
	Provider
	opened  atomic.Pointer[Attempt]
	entries atomic.Pointer[[]streambed.Entry]
}

func (*trusting) Namespace() (string, error) { return "default", nil }

func (p *trusting) OpenAttempt(_ context.Context, _ streambed.Name, attempt Attempt) (AttemptWriter, error) {
	p.opened.Store(&attempt)
	return trustingWriter{p}, nil
}

type trustingWriter struct{ *trusting }

func (trustingWriter) Encoder() Encoder { return nil }

func (w trustingWriter) Append(_ context.Context, _ int64, entries []streambed.Entry) (streambed.Cursor, error) {
	w.entries.Store(&entries)
	return streambed.Cursor{}, nil
}

func TestActivitiesAreKeptOutUnlessLetIn(t *testing.T) {
	alone := newRig(t, Options{Activities: true})
	require.Contains(t, alone.do(501, asActivity, "1", asJSON).body, "--temporal")

	p := new(trusting)
	allowsAll := newRig(t, Options{Provider: p})
	require.Contains(t, allowsAll.do(403, asActivity, "1", asJSON).body, "Options.Activities")

	r := newRig(t, Options{Provider: p, Activities: true})
	r.authorize.Store(new(Authorizer(func(_ *http.Request, name streambed.Name, action Action) error {
		if action == Append || (action == AppendAsActivity && name.ID == "allowed") {
			return nil
		}
		return fmt.Errorf("%w: %s of %s", ErrForbidden, action, name)
	})))
	require.Contains(t, r.do(403, asActivity, "1", asJSON).body, `append-as-activity of workflow \"w\" (run \"r\") in namespace \"default\"`)
	require.Nil(t, p.opened.Load())
	r.do(204, strings.Replace(asActivity, "/w?", "/allowed?", 1), "1", asJSON)
	require.Equal(t, &Attempt{Activity: "a", Number: 2, Time: 7}, p.opened.Load())
	require.True(t, AppendAsActivity.Writes())
}

func TestAnActivitysBadRequestIsExplained(t *testing.T) {
	p := new(trusting)
	r := newRig(t, Options{Provider: p, Activities: true, MaxBodyBytes: 100})
	for good, bad := range map[string][]string{
		"run=r": {"", "run="}, "as=a": {""}, "attempt=2": {"", "attempt=0", "attempt=2147483648"},
		"scheduled=7": {"", "scheduled=7.5"}, "sequence=3": {"", "sequence=-1"},
	} {
		name, _, _ := strings.Cut(good, "=")
		for _, bad := range bad {
			require.Contains(t, r.do(400, strings.Replace(asActivity, good, bad, 1), "1", asJSON).body, name)
		}
	}
	require.Contains(t, r.do(400, asActivity+"&finish=1", "1", asJSON).body, "true or false")
	require.Contains(t, r.do(400, asActivity+"&keep=now", "1", asJSON).body, headerNextOffset)
	require.Contains(t, r.do(400, asActivity, "1", asJSON, "Stream-Closed: true").body, "finish=true")
	require.Contains(t, r.do(415, asActivity, "1", asPlain).body, jsonType)
	require.Contains(t, r.do(400, asActivity, "[1,", asJSON).body, "not JSON")
	require.Contains(t, r.do(400, asActivity, `["\ud83d"]`, asJSON).body, "surrogate")
	r.do(413, asActivity, strings.Repeat("1", 101), asJSON)
	require.Contains(t, r.do(501, "POST /v1/activity/a", "1", asJSON).body, "standalone")
	require.Nil(t, p.entries.Load())

	r.do(204, asActivity+"&topic=t&finish=true", "\ufeff[\"\\ud83d\\udc4b\", [1]]", asJSON)
	var got []string
	for _, entry := range *p.entries.Load() {
		got = append(got, fmt.Sprint(entry.Kind, " ", entry.Topic, " ", string(entry.Body)))
	}
	require.Equal(t, []string{`data t "\ud83d\udc4b"`, "data t [1]", "finish t "}, got)
}
