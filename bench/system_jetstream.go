package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

// jetStreamSystem is a server in this process, reached with no socket.
type jetStreamSystem struct {
	ctx         context.Context
	js          jetstream.JetStream
	compression jetstream.StoreCompression
}

func openJetStream(t *trial) (system, error) {
	embedded, err := server.NewServer(&server.Options{JetStream: true, StoreDir: t.Dir, SyncAlways: true, DontListen: true, NoSigs: true, NoLog: true})
	if err != nil {
		return nil, err
	}
	embedded.Start()
	t.later(func() error {
		embedded.Shutdown()
		embedded.WaitForShutdown()
		return nil
	})
	if !embedded.ReadyForConnections(time.Minute) {
		return nil, errors.New("nats-server did not start")
	}
	conn, err := nats.Connect("", nats.InProcessServer(embedded), nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	s := &jetStreamSystem{ctx: t.ctx}
	// Compression costs it speed, so it is on only where size is what is measured.
	if t.Workload == "disk" {
		s.compression = jetstream.S2Compression
	}
	s.js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
	return s, err
}

func (s *jetStreamSystem) writer(stream int) (writer, error) {
	name := strconv.Itoa(stream)
	_, err := s.js.CreateStream(s.ctx, jetstream.StreamConfig{Name: name, AllowAtomicPublish: true, Compression: s.compression})
	return func(bodies [][]byte) (err error) {
		if len(bodies) == 1 {
			_, err = s.js.Publish(s.ctx, name, bodies[0])
			return err
		}
		// An atomic batch shares one sync.
		messages := make([]*nats.Msg, len(bodies))
		for i, body := range bodies {
			messages[i] = &nats.Msg{Subject: name, Data: body}
		}
		_, err = jetstreamext.PublishMsgBatch(s.ctx, s.js, messages, jetstreamext.BatchFlowControl{AckTimeout: time.Minute})
		return err
	}, err
}

func (s *jetStreamSystem) read(stream int, visit func([]byte)) error {
	stored, err := s.js.Stream(s.ctx, strconv.Itoa(stream))
	if err != nil {
		return err
	}
	consumer, err := stored.OrderedConsumer(s.ctx, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(4 << 20))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for range stored.CachedInfo().State.Msgs {
		message, err := messages.Next()
		if err != nil {
			return err
		}
		visit(message.Data())
	}
	return nil
}

func (s *jetStreamSystem) settle() error { return nil }
