package postgres

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/time/rate"

	"github.com/streambed/streambed/internal/flow"
)

// attach tries once to find or make the store in the database. If it does, it starts the store's background work.
// If it does not, calls get its error, and so wait if that is an outage.
func (s *Store) attach(ctx context.Context, options Options) error {
	listener, err := s.prepareAndListen(ctx, options)
	if err != nil {
		if lost, ok := errors.AsType[outage](err); ok && refusesSettings(err) {
			err = lost.error
		}
		err = fmt.Errorf("opening %s: %w", s.database, err)
		s.unattached.Store(&err)
		return err
	}
	s.unattached.Store(nil)
	s.currentOutage.Store(nil)
	s.workers.Go(func() { s.listenLoop(listener) })
	s.workers.Go(s.notifyLoop)
	s.workers.Go(func() { s.compactor.Loop(s.open) })
	return nil
}

// attachLoop tries until the store is attached. It goes on after a refusal, since that can be mended on the server.
func (s *Store) attachLoop(options Options) {
	refusals := rate.Sometimes{Interval: warnEvery}
	for delays := flow.BackOff(firstRetry, longestRetry); flow.Pause(s.open, delays.NextBackOff(), nil) == nil; {
		switch err := s.attach(s.open, options); {
		case s.open.Err() != nil:
		case err == nil:
			s.log.Info("streambed: connected to PostgreSQL", "store", s.String())
			return
		case isOutage(err):
			s.noteOutage(err)
		default:
			refusals.Do(func() { s.log.Error("streambed: cannot open the store in PostgreSQL; calls fail", "error", err) })
		}
	}
}

func (s *Store) prepareAndListen(ctx context.Context, options Options) (*session, error) {
	if err := s.requireSessions(ctx); errors.Is(err, ErrPooler) {
		return nil, fmt.Errorf("%w; set the direct URL to the server's own address", err)
	} else if err != nil {
		return nil, err
	}
	err := s.withConnection(ctx, func(x *session) (err error) {
		s.id, err = x.prepare(ctx, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.listen(ctx)
}

// poolerRefusals are PgBouncer's messages for a login that will never do. It gives them the same code as an outage.
var poolerRefusals = regexp.MustCompile(`authentication failed|no such (database|user)|does not exist|unsupported startup parameter|SSL required|login rejected`)

// refusesSettings reports whether an error with no SQLSTATE to tell it by is a server's refusal of the URL's settings.
func refusesSettings(err error) bool {
	connecting, ok := errors.AsType[*pgconn.ConnectError](err)
	if !ok {
		return false
	}
	if answer, ok := errors.AsType[*pgconn.PgError](connecting); ok {
		return poolerRefusals.MatchString(answer.Message)
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(x509.UnknownAuthorityError)) || errors.As(err, new(x509.CertificateInvalidError)) {
		return true
	}
	// pgx has no type for this error. If TLS is only preferred, a try without it follows, and its error is the one that counts.
	var tries interface{ Unwrap() []error }
	return errors.As(connecting, &tries) &&
		!slices.ContainsFunc(tries.Unwrap(), func(try error) bool { return !strings.Contains(try.Error(), "server refused TLS connection") })
}
