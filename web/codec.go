package web

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/recordjson"
)

// The client is not told a codec's own error, which may name keys and services.
var (
	errCannotDecode = &problem{status: http.StatusServiceUnavailable, Code: "codec", Message: "the codec cannot decode the next record; try again from the same offset"}
	errCannotEncode = &problem{status: http.StatusServiceUnavailable, Code: "codec", Message: "the codec cannot encode the body, so nothing was written; try again"}
)

// encodedKey is added to the metadata of a record whose codec changed only its body.
const encodedKey = "streambed-encoded"

// codecName is the name to ask a [Provider] about. A standalone stream has no namespace, so it uses the handler's.
func (h *Handler) codecName(name streambed.Name) streambed.Name {
	name.Namespace = cmp.Or(name.Namespace, h.options.Namespace)
	return name
}

// recovering calls a user's codec. It may run on a feed's goroutine, where a panic would end the process.
func recovering(call func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("the data converter panicked")
		}
	}()
	return call()
}

// encoder returns nil if bodies are stored as they are sent.
func (c *call) encoder() (Encoder, error) {
	if c.options.Provider == nil {
		return nil, nil
	}
	return c.options.Provider.Encoder(c.codecName(c.name))
}

// encodeEntries returns entries as they are to be stored.
func (c *call) encodeEntries(encode Encoder, entries []streambed.Entry) ([]streambed.Entry, error) {
	encoded := slices.Clone(entries)
	if err := recovering(func() error { return encode(encoded) }); err != nil {
		c.encodeFailures.Do(func() {
			c.options.Logger.Error("streambed: the codec cannot encode an HTTP request's body", "stream", c.name.String(), "error", err)
		})
		return nil, errCannotEncode
	}
	var limits streambed.Budget
	for i := range encoded {
		e := &encoded[i]
		if c.name.Owner == streambed.OwnerNone && recordjson.IsPlain(e) && !bytes.Equal(e.Body, entries[i].Body) {
			// Readers would take it for a plain record, and not decode it.
			pairs := map[string][]byte{encodedKey: nil}
			for key, value := range e.Metadata.All() {
				pairs[key] = []byte(value)
			}
			e.Metadata = streambed.NewMetadata(pairs)
		}
		if err := limits.Add(e); err != nil {
			return nil, err
		}
	}
	return encoded, nil
}

// decoded returns the page with its records decoded. It ends the page before a record
// that does not decode, so that the reader's next read starts there, and fails if that is the first.
func (v *view) decoded(page streambed.Page) (streambed.Page, error) {
	var entries []streambed.Entry
	for i := range page.Records {
		if r := &page.Records[i]; v.isEncoded(r) {
			entries = append(entries, r.Entry)
		}
	}
	if len(entries) == 0 {
		return page, nil
	}
	decode, err := v.options.Provider.Decoder(v.codecName(v.name))
	if err != nil {
		return page, err
	}
	var done int
	err = recovering(func() (err error) {
		done, err = decode(entries)
		return err
	})
	entries = entries[:done]
	// Other readers share the store's records.
	page.Records = slices.Clone(page.Records)
	for i := range page.Records {
		r := &page.Records[i]
		if !v.isEncoded(r) {
			continue
		}
		if len(entries) > 0 {
			r.Metadata, r.Body, entries = entries[0].Metadata, entries[0].Body, entries[1:]
			continue
		}
		v.decodeFailures.Do(func() {
			v.options.Logger.Error("streambed: the codec cannot decode a record for an HTTP reader", "stream", v.name.String(), "offset", r.Offset, "error", err)
		})
		if i == 0 {
			return page, errCannotDecode
		}
		return streambed.Page{Records: page.Records[:i], Next: page.Records[i-1].Cursor(v.stream), More: true}, nil
	}
	return page, nil
}

// isEncoded reports whether a record can have been through a codec.
func (v *view) isEncoded(r *streambed.Record) bool {
	return v.options.Provider != nil && recordjson.MayBeEncoded(v.name.Owner, r)
}
