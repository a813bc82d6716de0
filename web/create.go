package web

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/streambed/streambed"
)

// create answers PUT.
func (c *call) create(ctx context.Context) error {
	options, err := c.createOptions()
	if err != nil {
		return err
	}
	for {
		info, err := c.store.Create(ctx, c.name, options)
		if err == nil {
			setInfo(c.w.Header(), &info)
			c.w.Header().Set("Location", c.location())
			c.w.WriteHeader(http.StatusCreated)
		}
		if !errors.Is(err, streambed.ErrExists) {
			return err
		}
		if info, err = c.find(ctx); errors.Is(err, streambed.ErrNotFound) {
			continue
		}
		if err == nil {
			err = sameSettings(&info, &options)
		}
		if err == nil {
			setInfo(c.w.Header(), &info)
		}
		return err
	}
}

func (c *call) createOptions() (options streambed.CreateOptions, err error) {
	if c.r.Header.Get(headerForkedFrom) != "" {
		return options, unsupported("forks")
	}
	options.ContentType = cmp.Or(c.r.Header.Get("Content-Type"), "application/octet-stream")
	options.Close, options.Exclusive = closing(c.r), true
	media := mediaType(options.ContentType)
	if media == "" {
		return options, invalid("%.64q is not a content type, such as application/json", options.ContentType)
	}
	if options.Expiry, err = parseExpiry(c.r.Header); err != nil {
		return options, err
	}
	body, err := c.body()
	if err == nil {
		options.Entries, err = c.entries(media, body)
	}
	return options, err
}

func parseExpiry(header http.Header) (expiry streambed.Expiry, err error) {
	if at := header.Values(headerExpiresAt); len(at) > 0 {
		if expiry.At, err = time.Parse(time.RFC3339, at[0]); err != nil || expiry.At.IsZero() {
			return expiry, invalid("%s is %.40q, not a time such as 2030-01-02T15:04:05Z", headerExpiresAt, at[0])
		}
	}
	if ttl := header.Values(headerTTL); len(ttl) > 0 {
		seconds, err := parseWhole(headerTTL, ttl[0], int64(math.MaxInt64/time.Second))
		// To the store, 0 would mean never.
		expiry.Idle = max(time.Duration(seconds)*time.Second, time.Millisecond)
		return expiry, err
	}
	return expiry, nil
}

func sameSettings(info *streambed.Info, options *streambed.CreateOptions) error {
	switch {
	case info.ContentType == "":
		return conflict("the stream exists with no content type, since it was not made by PUT; GET and POST work on it")
	case mediaType(info.ContentType) != mediaType(options.ContentType):
		return conflict("the stream exists with the content type %s", info.ContentType)
	case !info.Expiry.Equal(options.Expiry):
		return conflict("the stream exists with another expiry; HEAD shows it")
	case info.Closed != "" && options.Close == "":
		return conflict("the stream exists, and is closed")
	case info.Closed == "" && options.Close != "":
		return conflict("the stream exists, and is open")
	}
	return nil
}

// location returns the request's own URL, with any prefix that was stripped on its way here.
func (c *call) location() string {
	sent, err := url.ParseRequestURI(c.r.RequestURI)
	if err != nil {
		sent = c.r.URL
	}
	location := url.URL{Scheme: "http", Host: c.r.Host, Path: sent.Path, RawPath: sent.RawPath}
	if c.r.TLS != nil || c.r.Header.Get("X-Forwarded-Proto") == "https" {
		location.Scheme = "https"
	}
	return location.String()
}

// delete answers DELETE.
func (c *call) delete(ctx context.Context) error {
	info, err := c.find(ctx)
	if err == nil {
		err = c.store.Delete(ctx, info.ID)
	}
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}
