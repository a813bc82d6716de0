package workflowstreams_test

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/workflowstreams"
)

var temporalServer *devserver.Server

func TestMain(m *testing.M) {
	// The tests mostly wait for the server.
	_ = flag.Set("test.parallel", "4")
	var err error
	temporalServer, err = devserver.Start(context.Background(), os.Stderr, `history.workflowIdReuseMinimalInterval="0s"`,
		"matching.numTaskqueueReadPartitions=1", "matching.numTaskqueueWritePartitions=1")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	_ = temporalServer.Stop()
	os.Exit(code)
}

type input struct {
	State *workflowstreams.State `json:"state"`
}

// A command is a signal to the workflow host, which does these in order.
type command struct {
	// Publish are topic:value, and Pad bytes are added to each value.
	Publish  []string `json:"publish"`
	Pad      int      `json:"pad"`
	Finish   string   `json:"finish"`
	Truncate int64    `json:"truncate"`
	Drain    bool     `json:"drain"`
	Continue bool     `json:"continue"`
	End      bool     `json:"end"`
}

func host(ctx workflow.Context, in input) error {
	server, err := workflowstreams.Serve(ctx, in.State)
	commands := workflow.GetSignalChannel(ctx, "do")
	for err == nil {
		if workflow.Await(ctx, func() bool { return commands.Len() > 0 }) != nil {
			return errors.Join(Status.Publish(ctx, "canceled"), ctx.Err())
		}
		var do command
		commands.Receive(ctx, &do)
		switch err = do.apply(ctx, server); {
		case do.Continue:
			// The state is passed on by mistake, and must not be imported again.
			return workflow.NewContinueAsNewError(ctx, host, in)
		case do.End:
			return err
		}
	}
	return err
}

func (do command) apply(ctx workflow.Context, server *workflowstreams.Server) (err error) {
	for _, word := range do.Publish {
		topic, value, _ := strings.Cut(word, ":")
		err = errors.Join(err, provider.NewTopic[string](topic).Publish(ctx, value+strings.Repeat(".", do.Pad)))
	}
	if do.Finish != "" {
		err = errors.Join(err, provider.NewTopic[string](do.Finish).Finish(ctx))
	}
	if do.Truncate > 0 {
		log, _ := provider.Watch(ctx)
		err = errors.Join(err, log.Flush(ctx), log.Truncate(ctx, do.Truncate))
	}
	if do.Drain {
		server.Drain(ctx)
		err = errors.Join(err, workflow.Await(ctx, func() bool { return workflow.AllHandlersFinished(ctx) }))
	}
	return err
}

// sealing is the codec of every test. testdata/client has its twin.
type sealing struct{ cipher.AEAD }

const sealingKey = "a key for a test"

func sealed() converter.DataConverter {
	block, _ := aes.NewCipher([]byte(sealingKey)) // The key has a valid length.
	gcm, _ := cipher.NewGCMWithRandomNonce(block)
	return converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), sealing{gcm})
}

func (s sealing) Encode(payloads []*commonpb.Payload) (all []*commonpb.Payload, err error) {
	for _, payload := range payloads {
		plain, err := proto.Marshal(payload)
		if err != nil {
			return nil, err
		}
		all = append(all, &commonpb.Payload{Metadata: map[string][]byte{"encoding": []byte("binary/encrypted")}, Data: s.Seal(nil, nil, plain, nil)})
	}
	return all, nil
}

func (s sealing) Decode(payloads []*commonpb.Payload) (all []*commonpb.Payload, err error) {
	for _, payload := range payloads {
		opened := new(commonpb.Payload)
		plain, err := s.Open(nil, nil, payload.GetData(), nil)
		if err = errors.Join(err, proto.Unmarshal(plain, opened)); err != nil {
			return nil, err
		}
		all = append(all, opened)
	}
	return all, nil
}
