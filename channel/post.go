package channel

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	postTimeout = 10 * time.Second
	// maxDrainedBytes is how much of an answer is read, so that its connection can be used again.
	maxDrainedBytes = 4 << 10
)

// A Caller makes callbacks.
type Caller struct {
	allowed Allowed
	client  http.Client
	failed  func(listener string, err error)
}

// NewCaller returns a Caller that reports each post that fails. The error holds no secret.
func NewCaller(allowed Allowed, failed func(listener string, err error)) *Caller {
	return &Caller{allowed: allowed, failed: failed, client: http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute}, Timeout: postTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Close lets go of the connections that are idle.
func (c *Caller) Close() { c.client.CloseIdleConnections() }

// post returns why the notification was not taken, if it was not, and whether to try again.
func (c *Caller) post(ctx context.Context, to *destination, n *Notification) (again bool, _ error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to.URL, bytes.NewReader(encode(*n)))
	var resp *http.Response
	if err == nil {
		if to.Header != nil {
			req.Header = to.Header.Clone()
		}
		req.Header.Set("Content-Type", "application/json")
		resp, err = c.client.Do(req)
	}
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		return true, quoting.Err
	} else if err != nil {
		return true, err
	}
	_, _ = io.CopyN(io.Discard, resp.Body, maxDrainedBytes) // The status alone is the answer.
	_ = resp.Body.Close()
	code := resp.StatusCode
	if code/100 == 2 {
		return false, nil
	}
	return code/100 == 5 || code == http.StatusRequestTimeout || code == http.StatusTooManyRequests, statusError(code)
}

// A statusError is an answer that did not take the notification.
type statusError int

func (e statusError) Error() string { return fmt.Sprint("status ", int(e)) }
