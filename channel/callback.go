package channel

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
)

const (
	// claimLife is how long a claim may stand unchanged before its process is taken for dead.
	claimLife = postTimeout + 5*time.Second
	// releaseTimeout bounds how long a process that is stopping takes to give up a claim.
	releaseTimeout = time.Second
	firstRetry     = 100 * time.Millisecond
	longestRetry   = time.Minute
)

// CallBack makes the callbacks of the channel that has this log, until it has none.
// Any number of processes may do so at once; each makes those that its caller allows.
func (h *Hub) CallBack(ctx context.Context, log *streambed.Info, caller *Caller) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		running := map[string]context.CancelFunc{}
		for req := (protocol.ListenersRequest{Stream: log.ID}); req.After == 0 || len(running) > 0; {
			stored, err := h.store.Listeners(ctx, req)
			if err != nil {
				return err
			}
			before := running
			running, req.After = map[string]context.CancelFunc{}, stored.Revision
			for _, l := range stored.All {
				if !l.Callback {
					continue
				}
				c := &courier{Hub: h, caller: caller, log: log, listener: l}
				if c.state, err = parse[callback](l.ID, l.Data); err != nil {
					return err
				}
				made := c.state.Made
				if running[made] = before[made]; running[made] == nil {
					ctx, stop := context.WithCancel(ctx)
					running[made] = stop
					group.Go(func() error { return flow.Ignore(flow.Ignore(c.run(ctx), context.Canceled), errUnregistered) })
				}
				delete(before, made)
			}
			for _, stop := range before {
				stop()
			}
		}
		return nil
	})
	return group.Wait()
}

var errUnregistered = errors.New("streambed: the callback is no longer registered")

// A courier makes one callback.
type courier struct {
	*Hub
	caller *Caller
	log    *streambed.Info
	// listener is as last seen in the store, and state is its data. Mine says that this courier wrote it.
	listener protocol.Listener
	state    callback
	mine     bool
}

func (c *courier) run(ctx context.Context) error {
	if err := c.set(ctx, nil); err != nil {
		return err
	}
	to, err := c.destination(ctx)
	if err != nil || c.caller.allowed.Check(to.URL) != nil {
		return err
	}
	tap := c.tap(AddressOf(c.log), c.log.ID, make(chan struct{}, 1))
	defer tap.close()
	for err == nil {
		err = c.tell(ctx, tap, &to)
	}
	// An owner that has closed has nothing more to say.
	if errors.Is(err, streambed.ErrStreamClosed) {
		return c.remove(ctx, c.log.ID, c.listener.ID)
	}
	return err
}

// destination waits until this process can decode where the callback goes. Until
// then it claims nothing, so that a process which has the codec makes the callback.
func (c *courier) destination(ctx context.Context) (destination, error) {
	kept, err := parse[destination](c.listener.ID, c.listener.Secret)
	if err != nil || kept.Encoded == nil {
		return kept, err
	}
	decode := func() (destination, error) {
		text, err := c.decode(ctx, c.log, kept.Encoded)
		if err != nil {
			return destination{}, err
		}
		return parse[destination](c.listener.ID, []byte(text))
	}
	report := func(err error, _ time.Duration) {
		c.caller.failed(c.listener.ID, fmt.Errorf("decoding a callback of %s, which needs the codec that it was registered with: %w", c.log.Name, err))
	}
	return backoff.Retry(ctx, decode, backoff.WithBackOff(retryDelays()), backoff.WithMaxElapsedTime(0), backoff.WithNotify(report))
}

// set stores a new state, unless another process has changed it first; with nil it only reads.
func (c *courier) set(ctx context.Context, state *callback) error {
	next := protocol.Listener{ID: c.listener.ID, Revision: -1}
	if state != nil {
		next.Revision, next.Data = c.listener.Revision, encode(*state)
	}
	stored, err := c.store.SetListener(ctx, protocol.ListenerRequest{Stream: c.log.ID, Listener: next})
	if err != nil {
		return err
	}
	// The listing has reported data that does not parse.
	now, _ := parse[callback](stored.ID, stored.Data)
	if now.Made != c.state.Made {
		return errUnregistered
	}
	c.listener, c.state, c.mine = stored, now, state != nil && bytes.Equal(stored.Data, next.Data)
	return nil
}

// tell waits until a notification is owed, and makes one try at it.
func (c *courier) tell(ctx context.Context, tap *tap, to *destination) error {
	if err := tap.await(ctx, c.state.Told); err != nil {
		return err
	}
	if err := flow.Pause(ctx, c.delay(), nil); err != nil {
		return err
	}
	claimed := c.state
	claimed.Claim = rand.Text()
	if err := c.set(ctx, &claimed); err != nil || !c.mine {
		return err
	}
	n, done := tap.read().latest, c.state
	done.Claim = ""
	switch again, failure := c.caller.post(ctx, to, n); {
	case failure == nil:
		done = callback{URL: done.URL, EncodedURL: done.EncodedURL, Made: done.Made, Told: n.Counter}
	case ctx.Err() != nil:
	default:
		if done.Failures, done.LastFailure = done.Failures+1, done.describe(failure); !again {
			done.Told, done.Failures = n.Counter, 0
		}
		c.caller.failed(c.listener.ID, fmt.Errorf("posting notification %d of %s to %s: %w", n.Counter, c.log.Name, cmp.Or(done.URL, encodedURL), failure))
	}
	// A process that is stopping still says how the post ended, so that the next need not wait out its claim.
	releasing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(releaseTimeout, cancel) })()
	if err := c.set(releasing, &done); err != nil {
		return err
	}
	return ctx.Err()
}

// describe returns what is stored of a failure. A network error names the host, which a codec was meant to hide.
func (c *callback) describe(failure error) string {
	if c.EncodedURL != nil && !errors.As(failure, new(statusError)) {
		return "no answer; the cause is in the log of the process that tried"
	}
	return fmt.Sprintf("%.200s", failure)
}

func retryDelays() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: firstRetry, MaxInterval: longestRetry, Multiplier: 2, RandomizationFactor: 0.2}
}

// delay is measured on this process's clock alone. A state that has changed meanwhile refuses the claim that follows.
func (c *courier) delay() (d time.Duration) {
	if c.state.Claim != "" {
		return claimLife
	}
	delays := retryDelays()
	for range min(c.state.Failures, 16) {
		d = delays.NextBackOff()
	}
	return d
}
