package provider_test

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// sealing encrypts with a fresh nonce each time, bound to the workflow in the serialization context.
type sealing struct {
	owner string
	// outages is how many of the next calls on the value "flaky" fail.
	outages *atomic.Int32
}

func (s sealing) WithSerializationContext(ctx converter.SerializationContext) converter.PayloadCodec {
	switch ctx := ctx.(type) {
	case converter.WorkflowSerializationContext:
		s.owner = "workflow " + ctx.Namespace + " " + ctx.WorkflowID
	case converter.ActivitySerializationContext:
		s.owner = "activity " + ctx.Namespace + " " + ctx.WorkflowID
	}
	return s
}

func aead() cipher.AEAD {
	block, err := aes.NewCipher([]byte("a key for a test"))
	must(err)
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	must(err)
	return gcm
}

func (s sealing) outage(plain *commonpb.Payload) error {
	if s.outages != nil && string(plain.GetData()) == `"flaky"` && s.outages.Add(-1) >= 0 {
		return errors.New("the key service is away")
	}
	return nil
}

func (s sealing) Encode(payloads []*commonpb.Payload) (sealed []*commonpb.Payload, err error) {
	for _, payload := range payloads {
		plain, err := proto.Marshal(payload)
		if err = errors.Join(err, s.outage(payload)); err != nil {
			return nil, err
		}
		sealed = append(sealed, &commonpb.Payload{
			Metadata: map[string][]byte{"encoding": []byte("binary/encrypted")}, Data: aead().Seal(nil, nil, plain, []byte(s.owner)),
		})
	}
	return sealed, nil
}

func (s sealing) Decode(payloads []*commonpb.Payload) (opened []*commonpb.Payload, err error) {
	for _, sealed := range payloads {
		plain, err := aead().Open(nil, nil, sealed.GetData(), []byte(s.owner))
		payload := new(commonpb.Payload)
		if err = errors.Join(err, proto.Unmarshal(plain, payload), s.outage(payload)); err != nil {
			return nil, fmt.Errorf("opening for %q: %w", s.owner, err)
		}
		opened = append(opened, payload)
	}
	return opened, nil
}

func withCodec(codec converter.PayloadCodec) option {
	return withClient(func(o *client.Options) {
		o.DataConverter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), codec)
	})
}

func encrypted() option { return withCodec(sealing{}) }

func TestEncryptingCodecLeavesNoPlaintext(t *testing.T) {
	t.Parallel()
	for _, encrypt := range []bool{false, true} {
		// Random text, so that compression cannot hide it.
		secrets := []string{rand.Text(), rand.Text(), rand.Text()}
		wf := func(ctx workflow.Context) error {
			must(tokens.Publish(ctx, secrets[1]))
			must(act(ctx).Get(ctx, nil))
			if read := take(ctx, tokens.Reader(ctx), 3); fmt.Sprint(read) != fmt.Sprint(secrets) {
				return fmt.Errorf("the workflow read %q", read)
			}
			return nil
		}
		r := newRig(t)
		if encrypt {
			r = newRig(t, encrypted())
		}
		r.append(secrets[0])
		r.serve(wf, func(ctx context.Context) error { return sendAll(ctx, secrets[2:]) })
		require.NoError(t, r.start().Get(r.ctx, nil))
		require.Equal(t, secrets, r.all(streambed.Beginning()))
		if encrypt {
			// A replayer knows neither the namespace nor the workflow id, which the records are bound to.
			require.NoError(t, replay(t, r.history(""), wf, worker.WorkflowReplayerOptions{
				Plugins:       []worker.Plugin{r.streams},
				DataConverter: converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), sealing{}),
			}))
		}
		r.close()

		disk := r.disk()
		for _, secret := range secrets {
			if encrypt {
				require.NotContains(t, disk, secret)
			} else {
				require.Contains(t, disk, secret, "the search can find plaintext")
			}
		}
	}
}

func TestCodecOutageFailsOnlyTheTask(t *testing.T) {
	t.Parallel()
	for _, during := range []string{"publish", "read"} {
		t.Run(during, func(t *testing.T) {
			t.Parallel()
			var outages atomic.Int32
			var once atomic.Bool
			r := newRig(t, withCodec(sealing{outages: &outages}), withWorker(worker.Options{WorkflowPanicPolicy: worker.FailWorkflow}))
			r.serve(func(ctx workflow.Context) ([]string, error) {
				if during == "publish" && !once.Swap(true) {
					outages.Store(1)
				}
				_ = tokens.Publish(ctx, "flaky")
				if nextTask(ctx); during == "read" && !once.Swap(true) {
					outages.Store(2)
				}
				return take(ctx, tokens.Reader(ctx), 1), nil
			})
			require.Equal(t, []string{"flaky"}, result[[]string](r, r.start()))
			r.awaitFailedTask("the key service is away")
		})
	}
}

// keeping hands its user the payload itself, as a converter that decodes lazily does.
type keeping struct{ converter.DataConverter }

type keptPayload struct{ *commonpb.Payload }

func (k keeping) FromPayload(payload *commonpb.Payload, into any) error {
	if kept, ok := into.(*keptPayload); ok {
		kept.Payload = payload
		return nil
	}
	return k.DataConverter.FromPayload(payload, into)
}

func TestCodecOutageEndsASubscription(t *testing.T) {
	t.Parallel()
	outages := new(atomic.Int32)
	r := newRig(t, withCodec(sealing{outages: outages}))
	r.append("a", "flaky", "c")
	outages.Store(100)
	var read []string
	var last error
	for record, err := range tokens.Subscribe(r.ctx, r.stream()) {
		read, last = append(read, record.Value), err
	}
	require.Equal(t, []string{"a", ""}, read)
	require.Regexp(t, "the codec cannot decode the record at offset 1: .*the key service is away", last.Error())
	require.NotErrorAs(t, last, new(*provider.DecodeError), "the record is good, and must not be skipped")
}

// throttled fails every other time, until it has failed thrice.
type throttled struct {
	sealing
	calls *atomic.Int32
}

func (c throttled) WithSerializationContext(converter.SerializationContext) converter.PayloadCodec {
	return c
}

func (c throttled) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	if n := c.calls.Add(1); n%2 == 1 && n <= 5 {
		return nil, errors.New("throttled")
	}
	return c.sealing.Decode(payloads)
}

func TestACodecThatComesAndGoesIsNotABadRecord(t *testing.T) {
	t.Parallel()
	r := newRig(t, withCodec(throttled{calls: new(atomic.Int32)}))
	r.append("a")
	record, err := first(tokens.Subscribe(r.ctx, r.stream()))
	require.NoError(t, err)
	require.Equal(t, "a", record.Value)
}

func TestAClientWithNoCodecIsNotChosen(t *testing.T) {
	t.Parallel()
	sealed := func(r *rig) client.Options {
		options := clientOptions(r.streams)
		options.DataConverter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), sealing{})
		return options
	}
	r := newRig(t)
	dial(t, sealed(r))
	page, err := r.store.Read(r.ctx, streambed.ReadRequest{Stream: r.append("private").Stream})
	require.NoError(t, err)
	require.NotContains(t, string(page.Records[0].Body), "private")

	// A derived client may be one tenant's, or closed, so it is not chosen either.
	r = newRig(t)
	derived, err := client.NewClientFromExisting(r.client, sealed(r))
	require.NoError(t, err)
	defer derived.Close()
	_, err = tokens.ProducerOn(r.ctx, r.stream(), streambed.ProducerOptions{})
	require.ErrorContains(t, err, "choose one with Stream.Via")
	_, err = tokens.ProducerOn(r.ctx, r.stream().Via(derived), streambed.ProducerOptions{})
	require.NoError(t, err)
}

func TestChangingAKeptPayloadLeavesTheNextRecordAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, withClient(func(o *client.Options) { o.DataConverter = keeping{converter.GetDefaultDataConverter()} }))
	r.append("a", "b")
	var encodings []string
	for record, err := range r.stream().Snapshot(r.ctx, streambed.Beginning()) {
		var payload keptPayload
		require.NoError(t, errors.Join(err, record.Value.Get(&payload)))
		encodings = append(encodings, string(payload.GetMetadata()["encoding"]))
		payload.Metadata["encoding"] = []byte("changed")
	}
	require.Equal(t, []string{"json/plain", "json/plain"}, encodings)
}

func TestRawPayloadsPassThrough(t *testing.T) {
	t.Parallel()
	raw := provider.NewTopic[converter.RawValue]("raw")
	payload := &commonpb.Payload{Metadata: map[string][]byte{"encoding": []byte("binary/other"), "\x00": {0xff}}, Data: []byte{0, 1, 2}}
	r := newRig(t, encrypted()).serve(func(ctx workflow.Context) error {
		record, err := raw.Reader(ctx).Next(ctx)
		return errors.Join(err, raw.Publish(ctx, record.Value))
	})
	p, err := raw.ProducerOn(r.ctx, r.stream(), streambed.ProducerOptions{})
	require.NoError(t, err)
	_, err = p.Append(r.ctx, converter.NewRawValue(payload))
	require.NoError(t, err)
	r.start()
	records := collect(t, raw.Subscribe(r.ctx, r.stream()))
	require.Len(t, records, 2)
	for _, record := range records {
		require.True(t, proto.Equal(payload, record.Value.Payload()), "%v", record.Value.Payload())
	}
}

// disk returns all that is in the files of a rig that has been closed.
func (r *rig) disk() string {
	var disk []byte
	require.NoError(r.t, fs.WalkDir(os.DirFS(r.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = fs.ReadFile(os.DirFS(r.dir), path)
			disk = append(disk, data...)
		}
		return err
	}))
	return string(disk)
}

type tenantKey struct{}

// perTenant encrypts only for a context that asks it to.
type perTenant struct{ converter.DataConverter }

func (p perTenant) WithWorkflowContext(workflow.Context) converter.DataConverter { return p }

func (p perTenant) WithContext(ctx context.Context) converter.DataConverter {
	if ctx.Value(tenantKey{}) == nil {
		return p
	}
	return converter.NewCodecDataConverter(p.DataConverter, sealing{})
}

func TestEachProducerOfAnAttemptHasItsOwnCodec(t *testing.T) {
	t.Parallel()
	for _, order := range [][]string{{"plain", "via", "tenant", "plain"}, {"via", "plain", "via"}, {"tenant", "plain"}} {
		r := newRig(t, withClient(func(o *client.Options) { o.DataConverter = perTenant{converter.GetDefaultDataConverter()} }))
		options := clientOptions(r.streams)
		options.DataConverter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), sealing{})
		encrypting := dial(t, options)
		r.serve(func(ctx workflow.Context) error { return act(ctx).Get(ctx, nil) }, func(ctx context.Context) error {
			for i, how := range order {
				ctx, stream := ctx, r.stream()
				switch how {
				case "via":
					stream = stream.Via(encrypting)
				case "tenant":
					ctx = context.WithValue(ctx, tenantKey{}, true)
				}
				// Naming the activity's own attempt makes no second sequence.
				p, err := tokens.ProducerOn(ctx, stream, streambed.ProducerOptions{Attempt: int64(i % 2)})
				must(err)
				p, err = tokens.Alongside(p)
				must(errors.Join(err, p.Send(ctx, how)))
			}
			return nil
		})
		require.NoError(t, r.start().Get(r.ctx, nil))
		page, err := r.store.Read(r.ctx, streambed.ReadRequest{Stream: r.describe().ID})
		require.NoError(t, err)
		require.Len(t, page.Records, len(order))
		for i, record := range page.Records {
			require.EqualValues(t, i, record.Sequence)
			require.Equal(t, order[i] == "plain", string(record.Body) == `"`+order[i]+`"`, "%d of %q", i, order)
		}
	}
}
