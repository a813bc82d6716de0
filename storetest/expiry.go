package storetest

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func (f *fixture) useExpiry(name string, expiry streambed.Expiry) streambed.Info {
	f.t.Helper()
	return f.use(streambed.Name{ID: name}, streambed.CreateOptions{Expiry: expiry})
}

// gone reports whether err is that of a stream which has been deleted. Any other ends the test.
func (f *fixture) gone(err error) bool {
	f.t.Helper()
	if errors.Is(err, streambed.ErrNotFound) {
		return true
	}
	f.ok(err)
	return false
}

var expiryChecks = []check{
	{"MustMatchAndBePossible", func(t *testing.T, f *fixture) {
		at := time.Date(2500, 1, 2, 3, 4, 5, 6, time.FixedZone("", 3600))
		info := f.useExpiry("a", streambed.Expiry{At: at})
		require.Equal(t, streambed.Expiry{At: at.UTC()}, info.Expiry)
		create := func(expiry streambed.Expiry) error {
			return second(f.Create(f.ctx, info.Name, streambed.CreateOptions{Expiry: expiry}))
		}
		f.andReopened(func() {
			require.Equal(t, info, f.useExpiry("a", streambed.Expiry{At: at.UTC()}))
			require.ErrorIs(t, create(streambed.Expiry{}), streambed.ErrPolicyDiffers)
			require.ErrorIs(t, create(streambed.Expiry{Idle: time.Hour}), streambed.ErrPolicyDiffers)
		})
		for _, expiry := range []streambed.Expiry{{Idle: -1}, {Idle: 1, At: at}, {At: at.AddDate(8000, 0, 0)}} {
			require.ErrorIs(t, create(expiry), streambed.ErrInvalid)
		}
	}},
	{"DeletesThroughARestart", func(t *testing.T, f *fixture) {
		kept, at := f.useExpiry("kept", streambed.Expiry{Idle: time.Hour}), time.Now().Add(300*time.Millisecond)
		streams := []streambed.StreamID{}
		for name, expiry := range map[string]streambed.Expiry{"idle": {Idle: time.Until(at)}, "fixed": {At: at}, "past": {At: time.Unix(-1, 0)}} {
			streams = append(streams, f.useExpiry(name, expiry).ID)
		}
		f.reopen()
		for _, id := range streams {
			var last error
			for _, last = range f.Follow(f.ctx, streambed.ReadRequest{Stream: id}) {
			}
			require.ErrorIs(t, last, streambed.ErrNotFound)
			require.ErrorIs(t, f.Touch(f.ctx, id), streambed.ErrNotFound)
		}
		require.False(t, time.Now().Before(at))
		f.andReopened(func() { require.Len(t, f.list(streambed.ListRequest{}), 2) })
		require.Equal(t, kept, f.useExpiry("kept", kept.Expiry))
		require.NotContains(t, streams, f.useExpiry("idle", streambed.Expiry{}).ID)
	}},
	{"LapsesWithAnOwnerOrARecord", func(t *testing.T, f *fixture) {
		// A slow machine could let a stream expire before it is claimed, so that is tried until it is in time.
		for idle := 300 * time.Millisecond; ; idle *= 2 {
			options := streambed.CreateOptions{Expiry: streambed.Expiry{Idle: idle}}
			early := func(id string) streambed.Info {
				return f.use(streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: idle.String(), ID: id}, options)
			}
			adopted, written := early("adopted"), early("written")
			if f.gone(f.refusal("p", 1, 0, "a")) {
				continue
			}
			adopted.Name.Run = "r"
			require.ErrorIs(t, second(f.Create(f.ctx, adopted.Name, options)), streambed.ErrInvalid)
			if f.use(adopted.Name, streambed.CreateOptions{}).ID != adopted.ID {
				continue
			}
			unused := early("unused")
			require.Equal(t, options.Expiry, unused.Expiry)
			f.reopen()
			var last error
			for _, last = range f.Follow(f.ctx, streambed.ReadRequest{Stream: unused.ID}) {
			}
			require.ErrorIs(t, last, streambed.ErrNotFound)
			for _, id := range []streambed.StreamID{adopted.ID, written.ID} {
				info, err := f.Describe(f.ctx, id)
				f.ok(err)
				require.Zero(t, info.Expiry)
			}
			return
		}
	}},
	{"IsPutOffByEachUse", func(t *testing.T, f *fixture) {
		const idle = 700 * time.Millisecond
		type user struct {
			use  func(n int64) error
			id   streambed.StreamID
			last time.Time
		}
		users := map[string]*user{
			"touch":  {use: func(int64) error { return f.Touch(f.ctx, f.id) }},
			"append": {use: func(n int64) error { return f.refusal("p", 1, n, "a") }},
			"write":  {use: func(int64) error { return second(f.tryWrite(writeRequest{}, "a")) }},
		}
		for name, u := range users {
			u.last = time.Now()
			u.id = f.useExpiry(name, streambed.Expiry{Idle: idle}).ID
		}
		// A slow machine may let a stream fall idle, so the check is only that none goes early.
		check := func(name string, u *user, err error) bool {
			if f.gone(err) {
				require.GreaterOrEqual(t, time.Since(u.last), idle, name)
				delete(users, name)
			}
			return err == nil
		}
		for n := range int64(20) {
			for name, u := range users {
				f.id = u.id
				if before := time.Now(); check(name, u, u.use(n)) {
					u.last = before
				}
			}
			time.Sleep(idle / 7)
		}
		f.eventually("the streams are idle", func() bool {
			for name, u := range users {
				check(name, u, second(f.Describe(f.ctx, u.id)))
			}
			return len(users) == 0
		})
	}},
}
