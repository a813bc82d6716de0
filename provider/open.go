package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// An opened stream has been found, and has every task that the server had accepted by then.
type opened struct {
	server
	link  *link
	info  streambed.Info
	codec *codec
	// only is the run that the handle is pinned to, if any, as it was then.
	only  *runBounds
	lease lease
}

func (s Stream) usable() error {
	switch {
	case s.p == nil:
		return fmt.Errorf("%w: the zero Stream names nothing; get one from a Provider, or from ActivityStream in an activity", streambed.ErrInvalid)
	case s.only && (s.name.Owner != streambed.OwnerWorkflow || s.name.Run == ""):
		return fmt.Errorf("%w: OnlyRun needs a workflow's stream and a run id", streambed.ErrInvalid)
	}
	return context.Cause(s.p.ctx)
}

func (s Stream) findLink() (*link, error) {
	if err := s.usable(); err != nil {
		return nil, err
	}
	switch {
	case s.via == nil && s.link != nil:
		return s.link, nil
	case s.via == nil:
		return s.p.linkFor(s.name.Namespace)
	}
	l := linkOf(s.via)
	if l == nil || l.p != s.p {
		return nil, fmt.Errorf("%w: the client given to Via does not have this provider", ErrNotOnClient)
	}
	if s.name.Namespace != "" && s.name.Namespace != l.namespace {
		return nil, fmt.Errorf("%w: the client given to Via is in namespace %q, and the stream is of %s", streambed.ErrInvalid, l.namespace, s.name)
	}
	return l, nil
}

// A use is what a stream is opened for.
type use int

const (
	// toLook leaves no stream behind for an owner that does not exist. Its info then has a name and no id.
	toLook use = iota
	toFollow
	// toWrite also gives the stream a home, if its run has none.
	toWrite
)

func (s Stream) open(ctx context.Context, use use) (*opened, error) {
	l, err := s.findLink()
	if err == nil && use == toWrite && s.via == nil && s.link == nil {
		err = l.checkGuess()
	}
	if err != nil {
		return nil, err
	}
	if s.name.Owner != streambed.OwnerNone {
		s.name.Namespace = l.namespace
	}
	if err := s.name.Validate(); err != nil {
		return nil, err
	}
	o := &opened{link: l, lease: lease{used: time.Now()}}
	if o.server, err = l.server(); err != nil {
		return nil, err
	}
	switch {
	case s.name.Owner == streambed.OwnerNone:
		o.info, err = s.p.store.Lookup(ctx, s.name)
	case l.test != nil:
		o.info, err = o.create(ctx, l.test.rename(s.name))
	default:
		if err = o.findOwned(ctx, s, use); err == nil && s.only {
			o.only, err = o.boundRun(ctx, s.name.Run)
		}
	}
	if err != nil {
		return nil, err
	}
	o.codec = l.codec(ctx, o.info.Name)
	return o, nil
}

func (o *opened) findOwned(ctx context.Context, s Stream, use use) (err error) {
	store, write := o.p.store, use == toWrite
	seen, err := o.sight(ctx, s, write)
	if isNotFound(err) && s.name.Run == "" {
		if use == toLook {
			o.info, err = store.Lookup(ctx, s.name)
			o.info.Name = s.name
			return flow.Ignore(err, streambed.ErrNotFound)
		}
		if o.info, err = o.p.createEarly(ctx, s.name); err != nil {
			return err
		}
		// If the owner has still not started, it will find this stream when it does.
		if seen, err = o.sight(ctx, s, write); isNotFound(err) {
			return nil
		}
	}
	switch {
	case isNotFound(err) || (err == nil && seen.unseen):
		// The store may have outlasted the History.
		o.info, err = store.Lookup(ctx, s.name)
		return err
	case err != nil:
		return err
	}
	if err := o.p.checkHome(seen.home, s.name.ID); err != nil {
		return err
	}
	if o.info, err = o.create(ctx, seen.name); err == nil && len(o.info.Stages) > 0 {
		if err = o.settle(ctx, o.info.ID, ""); err == nil {
			o.info, err = store.Describe(ctx, o.info.ID)
		}
	}
	if err == nil && seen.outcome != o.info.Closed {
		_, err = o.reconcile(ctx, &o.info)
	}
	return err
}

// earlyLife is how long an empty stream awaits its owner with nobody waiting on it, so that mistyped ids leave nothing behind.
const earlyLife = 24 * time.Hour

// createEarly returns the stream that awaits an owner.
func (p *Provider) createEarly(ctx context.Context, name streambed.Name) (streambed.Info, error) {
	var options streambed.CreateOptions
	if !p.options.keep {
		options.Expiry.Idle = earlyLife
	}
	for {
		info, err := p.store.Create(ctx, name, options)
		if err != nil {
			return info, err
		}
		// One that was there may be about to expire.
		if err = p.store.Touch(ctx, info.ID); !errors.Is(err, streambed.ErrNotFound) {
			return info, err
		}
	}
}

// sight looks for the stream's owner. An activity need not ask whether its own is there.
func (o *opened) sight(ctx context.Context, s Stream, write bool) (seen sighting, err error) {
	seen = sighting{name: s.name, run: s.name.Run}
	if !s.running {
		seen, err = o.owner(s.name).look(ctx, s.name, "")
	}
	if err != nil || seen.outcome != "" || s.name.Owner == streambed.OwnerActivity || (!s.running && !write) {
		return seen, err
	}
	run := &execution{WorkflowId: s.name.ID, RunId: seen.run}
	var found chain
	if s.local {
		// The task that a local activity runs in will give the run a home.
		found, err = o.locate(ctx, run, false)
	} else {
		found, err = o.bind(ctx, run)
	}
	if seen.home = found.Home; s.name.Owner == streambed.OwnerWorkflow {
		seen.name.Run = found.First
	}
	return seen, err
}
