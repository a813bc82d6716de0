package web

import (
	"context"
	"errors"
	"net/http"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/outage"
	"github.com/streambed/streambed/protocol"
)

var errAway error = &problem{
	status: http.StatusServiceUnavailable, Code: "unavailable",
	Message: "the store or Temporal is not answering; try again, but a write may have landed",
}

// patiently gives up on a call that takes too long. A store in another process waits
// out an outage, and the requests that waited with it would use up the server's connections.
func patiently[T any](ctx context.Context, h *Handler, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, h.patience, errAway)
	defer cancel()
	result, err := call(ctx)
	if errors.Is(err, outage.Err) || (err != nil && errors.Is(context.Cause(ctx), errAway)) {
		h.warnings.Do(func() { h.options.Logger.Warn("streambed: HTTP requests are timing out", "error", err) })
		err = errAway
	}
	return result, err
}

// A patientStore bounds each call that a request waits for. A feed's Follow has no bound.
type patientStore struct {
	protocol.Store
	h *Handler
}

func (s patientStore) Create(ctx context.Context, name streambed.Name, options streambed.CreateOptions) (streambed.Info, error) {
	return patiently(ctx, s.h, func(ctx context.Context) (streambed.Info, error) { return s.Store.Create(ctx, name, options) })
}

func (s patientStore) Lookup(ctx context.Context, name streambed.Name) (streambed.Info, error) {
	return patiently(ctx, s.h, func(ctx context.Context) (streambed.Info, error) { return s.Store.Lookup(ctx, name) })
}

func (s patientStore) Describe(ctx context.Context, id streambed.StreamID) (streambed.Info, error) {
	return patiently(ctx, s.h, func(ctx context.Context) (streambed.Info, error) { return s.Store.Describe(ctx, id) })
}

func (s patientStore) DescribeProducer(ctx context.Context, id streambed.StreamID, producer string) (streambed.ProducerInfo, error) {
	return patiently(ctx, s.h, func(ctx context.Context) (streambed.ProducerInfo, error) {
		return s.Store.DescribeProducer(ctx, id, producer)
	})
}

func (s patientStore) List(ctx context.Context, req streambed.ListRequest) ([]streambed.Info, error) {
	return patiently(ctx, s.h, func(ctx context.Context) ([]streambed.Info, error) { return s.Store.List(ctx, req) })
}

func (s patientStore) Runs(ctx context.Context, id streambed.StreamID, from string, limit int) ([]protocol.Run, error) {
	return patiently(ctx, s.h, func(ctx context.Context) ([]protocol.Run, error) { return s.Store.Runs(ctx, id, from, limit) })
}

func (s patientStore) Read(ctx context.Context, req streambed.ReadRequest) (streambed.Page, error) {
	return patiently(ctx, s.h, func(ctx context.Context) (streambed.Page, error) { return s.Store.Read(ctx, req) })
}

func (s patientStore) Write(ctx context.Context, req streambed.WriteRequest) (streambed.WriteResult, error) {
	return patiently(ctx, s.h, func(ctx context.Context) (streambed.WriteResult, error) { return s.Store.Write(ctx, req) })
}

func (s patientStore) Touch(ctx context.Context, id streambed.StreamID) error {
	_, err := patiently(ctx, s.h, func(ctx context.Context) (any, error) { return nil, s.Store.Touch(ctx, id) })
	return err
}

func (s patientStore) Delete(ctx context.Context, id streambed.StreamID) error {
	_, err := patiently(ctx, s.h, func(ctx context.Context) (any, error) { return nil, s.Store.Delete(ctx, id) })
	return err
}
