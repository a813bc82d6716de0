package provider_test

import (
	"context"
	"math/big"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/provider"
)

// crowd has subscribers that are all waiting before the values are appended. Each spoils every value once it has checked it.
func crowd[T any](t *testing.T, service *keyService, values []T, spoil func(T)) {
	r, topic := newRig(t, withCodec(service)), provider.NewTopic[T]("t")
	stream := r.standalone()
	p := producerOn(r, topic, stream)
	_, err := p.Append(r.ctx, values[0])
	require.NoError(t, err)
	var waiting sync.WaitGroup
	var all errgroup.Group
	seen := make([][]T, 50)
	for i := range seen {
		waiting.Add(1)
		all.Go(func() error {
			for record, err := range topic.Subscribe(r.ctx, stream) {
				if record.Offset == 0 {
					waiting.Done()
				}
				if i%2 == 0 && err == nil {
					spoil(record.Value)
				}
				if seen[i] = append(seen[i], record.Value); err != nil || len(seen[i]) == len(values) {
					return err
				}
			}
			return nil
		})
	}
	waiting.Wait()
	service.decodes.Store(0)
	for _, value := range values[1:] {
		_, err := p.Append(r.ctx, value)
		require.NoError(t, err)
	}
	require.NoError(t, all.Wait())
	for i := 1; i < len(seen); i += 2 {
		require.Equal(t, values, seen[i])
	}
}

func TestSubscribersDecodeOnceAndCannotChangeEachOthersValues(t *testing.T) {
	t.Parallel()
	service := new(keyService)
	var values []map[string]*note
	for _, text := range numbered("#", 10) {
		values = append(values, map[string]*note{"n": {Text: text, Tags: []string{text}}})
	}
	crowd(t, service, values, func(value map[string]*note) {
		value["n"].Text, value["n"].Tags[0], value["other"] = "spoilt", "spoilt", nil
	})
	require.Less(t, int(service.decodes.Load()), 3*len(values), "once each, unless a subscriber lags by seconds")

	// Its digits are behind an unexported field, so each subscriber decodes its own.
	crowd(t, service, []*big.Int{big.NewInt(1), big.NewInt(2), big.NewInt(3)}, func(n *big.Int) { n.Bits()[0] = 9 })
}

// A counted value counts those of its type that have been decoded and are still in memory.
type counted struct{ Text *string }

var countedInMemory atomic.Int32

type countingConverter struct{ converter.PayloadConverter }

func (c countingConverter) FromPayload(payload *commonpb.Payload, into any) error {
	err := c.PayloadConverter.FromPayload(payload, into)
	if value, ok := into.(*counted); ok && err == nil {
		countedInMemory.Add(1)
		runtime.AddCleanup(value.Text, func(int) { countedInMemory.Add(-1) }, 0)
	}
	return err
}

func TestIdleSubscribersKeepNoValues(t *testing.T) {
	t.Parallel()
	r := newRig(t, withConverter(converter.NewCompositeDataConverter(converter.NewNilPayloadConverter(), countingConverter{converter.NewJSONPayloadConverter()})))
	stream, topic := r.standalone(), provider.NewTopic[counted]("t")
	_, err := producerOn(r, topic, stream).Append(r.ctx, slices.Repeat([]counted{{new("a")}}, 100)...)
	require.NoError(t, err)
	for _, err := range topic.Subscribe(r.ctx, stream) {
		require.NoError(t, err)
		_, err = subscribed(r.ctx, topic, stream, 100)
		require.NoError(t, err)
		require.Eventually(t, func() bool {
			runtime.GC()
			// This subscriber has the record that it is at.
			return countedInMemory.Load() <= 1
		}, patience, 300*time.Millisecond)
		break
	}
}

func TestASubscriberSeesOnlyWhatItsOwnConverterDecodes(t *testing.T) {
	t.Parallel()
	r := newRig(t, withConverter(perTenant{converter.GetDefaultDataConverter()}))
	options := clientOptions(r.streams)
	options.DataConverter = codecs(sealing{})
	derived, err := client.NewClientFromExisting(r.client, options)
	require.NoError(t, err)
	defer derived.Close()
	stream, tenant := r.standalone(), context.WithValue(r.ctx, tenantKey{}, true)
	_, err = producerOn(r, tokens, stream.Via(derived)).Append(r.ctx, "secret")
	require.NoError(t, err)

	// Each of these stays subscribed while the next begins.
	var nest func(depth int)
	nest = func(depth int) {
		ctx, via := r.ctx, stream
		switch depth {
		case 0, 1:
			ctx = tenant
		case 2, 3:
			via = stream.Via(derived)
		case 6:
			return
		}
		for record, err := range tokens.Subscribe(ctx, via) {
			if depth < 4 {
				require.NoError(t, err)
				require.Equal(t, "secret", record.Value)
			} else {
				require.ErrorIs(t, err, converter.ErrEncodingIsNotSupported)
				require.Empty(t, record.Value)
			}
			nest(depth + 1)
			break
		}
	}
	nest(0)
}
