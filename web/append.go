package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/streambed/streambed"
)

func (h *Handler) routeWrites(mux *http.ServeMux) {
	h.route(mux, "PUT /v1/stream/", streambed.OwnerNone, Create, (*call).create)
	h.route(mux, "POST /v1/stream/", streambed.OwnerNone, Append, (*call).append)
	h.route(mux, "DELETE /v1/stream/", streambed.OwnerNone, Delete, (*call).delete)
	h.route(mux, "POST /v1/workflow/", streambed.OwnerWorkflow, AppendAsActivity, (*call).appendAsActivity)
	h.route(mux, "POST /v1/activity/", streambed.OwnerActivity, AppendAsActivity, func(*call, context.Context) error {
		return unsupported("appends by standalone activities; write to a standalone stream")
	})
}

// append answers POST.
func (c *call) append(ctx context.Context) error {
	req := streambed.WriteRequest{Close: closing(c.r), Version: c.r.Header.Get(headerSeq)}
	if err := parseProducer(c.r.Header, &req); err != nil {
		return err
	}
	body, err := c.body()
	if err != nil {
		return err
	}
	info, err := c.find(ctx)
	if err != nil {
		return err
	}
	var result streambed.WriteResult
	req.Stream = info.ID
	if req.Entries, err = c.posted(&info, body, req.Close); err == nil {
		result, err = c.store.Write(ctx, req)
	}
	if err != nil {
		return c.detail(ctx, &req, err)
	}
	header, status := c.w.Header(), http.StatusNoContent
	setPosition(header, formatOffset(result.Latest), result.Closed)
	if req.Producer != "" {
		setNumber(header, headerEpoch, req.Attempt-1)
		setNumber(header, headerProducerSeq, result.Next-1)
		if !result.Repeat && len(req.Entries) > 0 {
			status = http.StatusOK
		}
	}
	c.w.WriteHeader(status)
	return nil
}

// parseProducer fills in req's producer. Epochs count from 0, and attempts from 1.
func parseProducer(header http.Header, req *streambed.WriteRequest) error {
	if len(header[headerProducer])+len(header[headerEpoch])+len(header[headerProducerSeq]) == 0 {
		return nil
	}
	if req.Producer = header.Get(headerProducer); req.Producer == "" {
		return invalid("%s, %s and %s go together, and none is empty", headerProducer, headerEpoch, headerProducerSeq)
	}
	epoch, err := parseWhole(headerEpoch, header.Get(headerEpoch), maxWhole)
	if err == nil {
		req.Attempt = epoch + 1
		req.Number, err = parseWhole(headerProducerSeq, header.Get(headerProducerSeq), maxWhole)
	}
	return err
}

func (c *call) posted(info *streambed.Info, body []byte, closes streambed.Outcome) ([]streambed.Entry, error) {
	media := mediaType(c.r.Header.Get("Content-Type"))
	differs := media != mediaType(contentType(info))
	switch {
	case len(body) == 0 && closes != "":
		return nil, nil
	case len(body) == 0:
		return nil, invalid("the body is empty; to close the stream, send %s: true", headerClosed)
	case media == "":
		return nil, invalid("the request needs the stream's Content-Type, %s", contentType(info))
	case differs && info.Closed != "":
		return nil, fmt.Errorf("%w: %s", streambed.ErrStreamClosed, info.Name)
	case differs:
		return nil, conflict("the stream's content type is %s, not %s", contentType(info), media)
	}
	entries, err := c.entries(media, body)
	if err == nil && len(entries) == 0 {
		err = invalid("the array is empty, so there is nothing to append")
	}
	return entries, err
}

// detail sets the headers by which a client recovers from a refused write.
func (c *call) detail(ctx context.Context, req *streambed.WriteRequest, refusal error) error {
	header := c.w.Header()
	if errors.Is(refusal, streambed.ErrStreamClosed) {
		info, err := c.store.Describe(ctx, req.Stream)
		if err != nil {
			return err
		}
		setPosition(header, formatOffset(info.Latest), info.Closed)
	} else if stale, ok := errors.AsType[*streambed.StaleAttemptError](refusal); ok {
		setNumber(header, headerEpoch, stale.Newest-1)
		return &problem{status: http.StatusForbidden, Code: "stale-epoch", Message: fmt.Sprintf("the producer has gone on to epoch %d", stale.Newest-1)}
	} else if gap, ok := errors.AsType[*streambed.SequenceError](refusal); ok {
		producer, err := c.store.DescribeProducer(ctx, req.Stream, req.Producer)
		if err != nil {
			return err
		}
		// From a producer that is new, it is only a request that has overtaken the first.
		if producer.Attempt > 0 && producer.Attempt < req.Attempt {
			return invalid("a new epoch starts at %s 0, not %d", headerProducerSeq, req.Number)
		}
		setNumber(header, headerExpectedSeq, gap.Next)
		setNumber(header, headerReceivedSeq, gap.Sequence)
	}
	return refusal
}
