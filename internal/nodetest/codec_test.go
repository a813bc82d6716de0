//go:build node

package nodetest

import (
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web"
)

// An unsteady provider has a codec that fails for 0.6 seconds, from when it first meets a stream's token 10.
type unsteady struct {
	web.Provider
	outages sync.Map
}

func (*unsteady) Encoder(streambed.Name) (web.Encoder, error) {
	return func(entries []streambed.Entry) error {
		for i := range entries {
			entries[i].Metadata = streambed.NewMetadata(map[string][]byte{"encoding": []byte("json/encoded")})
		}
		return nil
	}, nil
}

func (p *unsteady) Decoder(name streambed.Name) (web.Decoder, error) {
	return func(entries []streambed.Entry) (int, error) {
		for i, entry := range entries {
			if string(entry.Body) == "10" {
				p.outages.LoadOrStore(name.ID, time.Now())
			}
			if began, ok := p.outages.Load(name.ID); ok && time.Since(began.(time.Time)) < 600*time.Millisecond {
				return i, errors.New("the key service is away")
			}
		}
		return len(entries), nil
	}, nil
}

func TestClientsOutlastACodecThatFails(t *testing.T) {
	codec := new(unsteady)
	_, url := serve(t, "", anyone, web.Options{Console: true, Provider: codec, Logger: slog.New(slog.DiscardHandler)})
	require.Equal(t, 3, vitest(t, "codec.test.js", "", "STREAMBED_URL="+url))
	for _, id := range []string{"page", "sse", "long-poll"} {
		_, failed := codec.outages.Load(id)
		require.True(t, failed, id)
	}
}
