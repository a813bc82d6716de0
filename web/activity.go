package web

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/streambed/streambed"
)

var (
	errNoTemporal = &problem{status: http.StatusNotImplemented, Code: "unsupported", Message: "this server cannot ask Temporal about an activity, so it takes no appends from one; " +
		"start `streambed serve` with --temporal, or mount the handler that Provider.Handler returns"}
	errActivitiesOff = fmt.Errorf("%w: this handler takes no appends from activities; set web.Options.Activities", ErrForbidden)
	errNotJSON       = &problem{status: http.StatusUnsupportedMediaType, Code: "unsupported", Message: "an activity's values are JSON; send them with Content-Type: " + jsonType}
)

// An activityAppend is what the query of a POST to a workflow's stream says.
type activityAppend struct {
	attempt  Attempt
	sequence int64
	finish   bool
}

// appendAsActivity answers POST to a workflow's stream.
func (c *call) appendAsActivity(ctx context.Context) error {
	attempts, ok := c.options.Provider.(AttemptOpener)
	switch {
	case !ok:
		return errNoTemporal
	case !c.options.Activities:
		return errActivitiesOff
	}
	req, err := c.parseActivityAppend()
	if err != nil {
		return err
	}
	body, err := c.body()
	if err != nil {
		return err
	}
	if len(body) > 0 && mediaType(c.r.Header.Get("Content-Type")) != jsonType {
		return errNotJSON
	}
	writer, err := patiently(ctx, c.Handler, func(ctx context.Context) (AttemptWriter, error) {
		return attempts.OpenAttempt(ctx, c.name, req.attempt)
	})
	if err != nil {
		return c.explainToActivity(err)
	}
	entries, err := c.activityEntries(writer.Encoder(), body, req.finish)
	if err != nil {
		return err
	}
	cursor, err := patiently(ctx, c.Handler, func(ctx context.Context) (streambed.Cursor, error) { return writer.Append(ctx, req.sequence, entries) })
	if err != nil {
		return c.explainToActivity(err)
	}
	if len(entries) > 0 {
		c.w.Header().Set(headerNextOffset, formatOffset(cursor))
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

func (c *call) parseActivityAppend() (req activityAppend, _ error) {
	for _, name := range []string{"run", "as", "attempt", "scheduled", "sequence"} {
		if c.query.Get(name) == "" {
			return req, invalid("the query lacks %s; only a running activity can append to a workflow's stream, and it gives run, as (its id), attempt, scheduled and sequence", name)
		}
	}
	activity, finish := c.query.Get("as"), cmp.Or(c.query.Get("finish"), "false")
	number, numberErr := parseWhole("attempt", c.query.Get("attempt"), math.MaxInt32)
	scheduled, scheduledErr := parseWhole("scheduled", c.query.Get("scheduled"), maxWhole)
	sequence, sequenceErr := parseWhole("sequence", c.query.Get("sequence"), maxWhole)
	keep, keepErr := c.parseKeep()
	switch err := cmp.Or(numberErr, scheduledErr, sequenceErr, keepErr); {
	case err != nil:
		return req, err
	case number == 0:
		return req, invalid("attempts count from 1")
	case finish != "true" && finish != "false":
		return req, invalid("finish is %.40q, not true or false", finish)
	case closing(c.r) != "":
		return req, invalid("a workflow's stream closes with its workflow; to end a topic, send finish=true")
	case c.name.Activity != "" && c.name.Activity != activity:
		return req, fmt.Errorf("%w: activity %.64q cannot write to another activity's own stream", ErrForbidden, activity)
	}
	attempt := Attempt{Activity: activity, Number: int32(number), Time: scheduled, Keep: keep}
	return activityAppend{attempt: attempt, sequence: sequence, finish: finish == "true"}, nil
}

func (c *call) parseKeep() (streambed.Cursor, error) {
	text := c.query.Get("keep")
	if text == "" {
		return streambed.Cursor{}, nil
	}
	start, err := parseOffset(text)
	if err != nil || start.Cursor.IsZero() {
		return streambed.Cursor{}, invalid("keep is %.64q, not the %s of an earlier append", text, headerNextOffset)
	}
	return start.Cursor, nil
}

// activityEntries returns the records of a body of JSON, which may be empty, and then any marker.
func (c *call) activityEntries(encode Encoder, body []byte, finish bool) (entries []streambed.Entry, err error) {
	if len(body) > 0 {
		if entries, err = c.entriesThrough(encode, jsonType, body); err != nil {
			return nil, err
		}
		// All that is left for this to find is an escape such as \ud83d with no partner, which a reader in Go would garble.
		if !jsontext.Value(bytes.TrimPrefix(body, byteOrderMark)).IsValid(jsontext.AllowDuplicateNames(true)) {
			return nil, invalid("a string has half of a surrogate pair; cut text between characters")
		}
	}
	if finish {
		entries = append(entries, streambed.Entry{Kind: streambed.Finish, Topic: c.query.Get("topic")})
	}
	return entries, nil
}

// explainToActivity gives a code of its own to each refusal that an activity should act on.
func (c *call) explainToActivity(err error) error {
	if gap, ok := errors.AsType[*streambed.SequenceError](err); ok {
		setNumber(c.w.Header(), headerExpectedSeq, gap.Next)
	}
	switch {
	case has[*streambed.AbortedError](err):
		return &problem{status: http.StatusConflict, Code: "aborted", Message: err.Error()}
	case has[*streambed.StaleAttemptError](err):
		return &problem{status: http.StatusConflict, Code: "stale-attempt", Message: "this is not the attempt that Temporal is running, so it can write no more"}
	case errors.Is(err, streambed.ErrStreamClosed):
		// It may have been deleted too, which would otherwise be 404.
		return &problem{status: http.StatusConflict, Code: "closed", Message: err.Error()}
	case has[*streambed.ConflictError](err):
		return conflict("%v", err)
	}
	return err
}
