package main

import (
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

const (
	// converterAlone is the data converter and its codec with no store, called once for each value.
	converterAlone = "converter"
	// undecoded is Streambed's store without the provider.
	undecoded = "undecoded"
	// serviceCall is about what a key service or a codec server takes.
	serviceCall = 2 * time.Millisecond
)

// typedWorkloads time what typed topics add to the store.
var typedWorkloads = []workload{
	codecWorkload("typed", 0.9, 1_000_000, 300_000),
	codecWorkload("typed-aes", 0.9, 500_000, 150_000, newAESCodec()),
	codecWorkload("typed-service", 100, 300_000, 300, serviceCodec{newAESCodec()}),
	{
		name: "typed-fanout", entrants: entrants(ours, undecoded), targets: []target{{against: undecoded, bound: 3}},
		run: func(t *trial) error {
			system, open := t.System, fanValues
			if system == undecoded {
				open = fanBodies
			}
			t.System = ours
			f, err := open(t)
			t.System = system
			if err != nil {
				return err
			}
			return f.measure(t, t.Settings.scaled(10_000))
		},
	},
	idleMemory,
}

// codecWorkload writes and reads so many values through codecs, and has the converter alone do aloneCount.
func codecWorkload(name string, bound float64, count, aloneCount int, codecs ...converter.PayloadCodec) workload {
	dc := converter.GetDefaultDataConverter()
	if len(codecs) > 0 {
		dc = converter.NewCodecDataConverter(dc, codecs...)
	}
	return workload{
		name: name, entrants: entrants(ours, converterAlone),
		targets: []target{{against: converterAlone, bound: bound}, {figure: "/read", against: converterAlone, bound: bound}},
		run: func(t *trial) error {
			if t.System == converterAlone {
				return convertAlone(t, dc, t.Settings.scaled(aloneCount))
			}
			return sendAndSubscribe(t, dc, t.Settings.scaled(count))
		},
	}
}

// writeThenRead reports the rate of each.
func writeThenRead(t *trial, count int, write, read func() error) error {
	_, err := t.timed(func() error {
		for i, step := range []func() error{write, read} {
			start, cpu := time.Now(), cpuTime()
			if err := step(); err != nil {
				return err
			}
			figure := []string{"", "/read"}[i]
			t.reportRate(figure, count, time.Since(start))
			t.report([]string{"/cpu", "/read-cpu"}[i], float64((cpuTime()-cpu).Microseconds())/float64(count), microsPerRecord)
		}
		return nil
	})
	return err
}

// convertAlone keeps only a window of payloads, so that the garbage collector has no more to scan than Streambed gives it.
func convertAlone(t *trial, dc converter.DataConverter, count int) error {
	events, payloads := t.events(), make([]*commonpb.Payload, min(count, window))
	// last has the event that each payload is of.
	last := make([]*event, len(payloads))
	return writeThenRead(t, count, func() (err error) {
		for i := 0; i < count && err == nil; i++ {
			last[i%window] = &events[i%len(events)]
			payloads[i%window], err = dc.ToPayload(events[i%len(events)])
		}
		return err
	}, func() error {
		for i := range count {
			var e event
			if err := dc.FromPayload(payloads[i%window], &e); err != nil || e != *last[i%window] {
				return errors.Join(err, fmt.Errorf("event %d is %+v", i, e))
			}
		}
		return nil
	})
}

func sendAndSubscribe(t *trial, dc converter.DataConverter, count int) error {
	stream, p, err := t.typedStream(dc)
	if err != nil {
		return err
	}
	events := t.events()
	return writeThenRead(t, count, func() error {
		for i := range count {
			if err := p.Send(t.ctx, events[i%len(events)]); err != nil {
				return err
			}
		}
		return p.Flush(t.ctx)
	}, func() error {
		i := 0
		for record, err := range eventTopic.Subscribe(t.ctx, stream) {
			if err != nil || record.Value != events[i%len(events)] {
				return errors.Join(err, fmt.Errorf("event %d is %+v", i, record.Value))
			}
			if i++; i == count {
				return nil
			}
		}
		return fmt.Errorf("the stream ended after %d of %d events", i, count)
	})
}

// typedStream makes a standalone stream whose values go through a converter.
func (t *trial) typedStream(dc converter.DataConverter) (provider.Stream, *provider.Producer[event], error) {
	store, err := t.openStore()
	if err != nil {
		return provider.Stream{}, nil, err
	}
	streams, err := t.serverlessProvider(store, func(o *client.Options) { o.DataConverter = dc })
	if err != nil {
		return provider.Stream{}, nil, err
	}
	stream := streams.Standalone("typed")
	if err := stream.Create(t.ctx, streambed.Policy{}); err != nil {
		return stream, nil, err
	}
	p, err := eventTopic.ProducerOn(t.ctx, stream, streambed.ProducerOptions{})
	return stream, p, err
}

// An aesCodec encrypts each payload whole, with AES-256-GCM.
type aesCodec struct{ cipher.AEAD }

func newAESCodec() aesCodec {
	block, _ := aes.NewCipher(make([]byte, 32))   // The key has a valid length.
	gcm, _ := cipher.NewGCMWithRandomNonce(block) // The block is AES.
	return aesCodec{gcm}
}

func (c aesCodec) Encode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	sealed := make([]*commonpb.Payload, len(payloads))
	for i, payload := range payloads {
		plain, err := proto.Marshal(payload)
		if err != nil {
			return nil, err
		}
		sealed[i] = &commonpb.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte("binary/encrypted")}, Data: c.Seal(nil, nil, plain, nil)}
	}
	return sealed, nil
}

func (c aesCodec) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	opened := make([]*commonpb.Payload, len(payloads))
	for i, payload := range payloads {
		opened[i] = new(commonpb.Payload)
		plain, err := c.Open(nil, nil, payload.GetData(), nil)
		if err == nil {
			err = proto.Unmarshal(plain, opened[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return opened, nil
}

// A serviceCodec waits for a service in each call.
type serviceCodec struct{ converter.PayloadCodec }

func (c serviceCodec) Encode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	time.Sleep(serviceCall)
	return c.PayloadCodec.Encode(payloads)
}

func (c serviceCodec) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	time.Sleep(serviceCall)
	return c.PayloadCodec.Decode(payloads)
}
