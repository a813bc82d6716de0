package web

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/streambed/streambed"
)

// The protocol's headers.
const (
	headerNextOffset  = "Stream-Next-Offset"
	headerUpToDate    = "Stream-Up-To-Date"
	headerClosed      = "Stream-Closed"
	headerCursor      = "Stream-Cursor"
	headerTTL         = "Stream-TTL"
	headerExpiresAt   = "Stream-Expires-At"
	headerSeq         = "Stream-Seq"
	headerEncoding    = "Stream-SSE-Data-Encoding"
	headerForkedFrom  = "Stream-Forked-From"
	headerProducer    = "Producer-Id"
	headerEpoch       = "Producer-Epoch"
	headerProducerSeq = "Producer-Seq"
	headerExpectedSeq = "Producer-Expected-Seq"
	headerReceivedSeq = "Producer-Received-Seq"
)

// headerOutcome is not the protocol's: it says how a closed stream's owner ended.
const headerOutcome = "Stream-Outcome"

var responseHeaders = []string{
	headerNextOffset, headerUpToDate, headerClosed, headerOutcome, headerCursor, headerTTL, headerExpiresAt, headerEncoding,
	headerEpoch, headerProducerSeq, headerExpectedSeq, headerReceivedSeq, "ETag", "Location",
}

// maxWhole is the largest whole number that JavaScript holds exactly, which is the protocol's limit.
const maxWhole = 1<<53 - 1

// parseWhole reads a number in its one plain spelling.
func parseWhole(what, text string, most int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 || n > most || strconv.FormatInt(n, 10) != text {
		return 0, invalid("%s is %.40q, not a whole number from 0 to %d", what, text, most)
	}
	return n, nil
}

// closing returns the outcome that a request closes its stream with, if any.
func closing(r *http.Request) streambed.Outcome {
	if strings.EqualFold(r.Header.Get(headerClosed), "true") {
		return streambed.Completed
	}
	return ""
}

func setNumber(header http.Header, name string, n int64) { header.Set(name, strconv.FormatInt(n, 10)) }

func setPosition(header http.Header, offset string, closed streambed.Outcome) {
	header.Set(headerNextOffset, offset)
	if closed != "" {
		header.Set(headerClosed, "true")
		header.Set(headerOutcome, string(closed))
	}
}

func setInfo(header http.Header, info *streambed.Info) {
	header.Set("Content-Type", contentType(info))
	setPosition(header, formatOffset(info.Latest), info.Closed)
	if idle := info.Expiry.Idle; idle > 0 {
		setNumber(header, headerTTL, int64(idle/time.Second))
	} else if at := info.Expiry.At; !at.IsZero() {
		header.Set(headerExpiresAt, at.Format(time.RFC3339Nano))
	}
}
