package provider_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

// A keyService is a codec that takes a while for each call. It counts the calls that carry a value with "#" in it,
// which leaves out the SDK's own. It changes its payloads in place, as a codec should not, and some do.
type keyService struct {
	encodes, decodes atomic.Int32
	// trouble, if set, is asked about the plain bodies of each such call.
	trouble atomic.Pointer[func(bodies string) error]
}

func flip(payloads []*commonpb.Payload) {
	for _, payload := range payloads {
		payload.Data = slices.Clone(payload.GetData())
		slices.Reverse(payload.GetData())
	}
}

func (k *keyService) see(calls *atomic.Int32, payloads []*commonpb.Payload) error {
	var bodies strings.Builder
	for _, payload := range payloads {
		bodies.Write(payload.GetData())
	}
	if !strings.Contains(bodies.String(), "#") {
		return nil
	}
	calls.Add(1)
	time.Sleep(2 * time.Millisecond)
	if trouble := k.trouble.Load(); trouble != nil {
		return (*trouble)(bodies.String())
	}
	return nil
}

func (k *keyService) Encode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	err := k.see(&k.encodes, payloads)
	flip(payloads)
	return payloads, err
}

func (k *keyService) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	flip(payloads)
	return payloads, k.see(&k.decodes, payloads)
}

func (k *keyService) failOn(part string) {
	k.trouble.Store(new(func(bodies string) error {
		if strings.Contains(bodies, part) {
			return errors.New("no key for " + part)
		}
		return nil
	}))
}

func withConverter(dc converter.DataConverter) option {
	return withClient(func(o *client.Options) { o.DataConverter = dc })
}

func codecs(all ...converter.PayloadCodec) converter.DataConverter {
	return converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), all...)
}

// keyed picks its codec by context and embeds the result, as the SDK's sample of encryption does.
type keyed struct {
	converter.DataConverter
	codec converter.PayloadCodec
}

func (k *keyed) WithContext(context.Context) converter.DataConverter {
	return &keyed{codecs(k.codec), k.codec}
}

func (k *keyed) WithWorkflowContext(workflow.Context) converter.DataConverter {
	return &keyed{codecs(k.codec), k.codec}
}

// delegating has methods of its own, so nothing shows what it does.
type delegating struct{ converter.DataConverter }

func (d delegating) ToPayload(value any) (*commonpb.Payload, error) {
	return d.DataConverter.ToPayload(value)
}

func (d delegating) ToPayloads(values ...any) (*commonpb.Payloads, error) {
	return d.DataConverter.ToPayloads(values...)
}

func (d delegating) FromPayload(payload *commonpb.Payload, into any) error {
	return d.DataConverter.FromPayload(payload, into)
}

func (d delegating) FromPayloads(payloads *commonpb.Payloads, into ...any) error {
	return d.DataConverter.FromPayloads(payloads, into...)
}

// codecServer refuses a request of over 16 KiB.
func codecServer(t *testing.T, codec converter.PayloadCodec) string {
	server := httptest.NewServer(http.MaxBytesHandler(converter.NewPayloadCodecHTTPHandler(codec), 16<<10))
	t.Cleanup(server.Close)
	return server.URL
}

// eachConverter runs a test for each way in which users put a codec in a converter. All but "delegating" can be taken apart.
func eachConverter(t *testing.T, test func(t *testing.T, service *keyService, dc converter.DataConverter)) {
	t.Parallel()
	for name, build := range map[string]func(*testing.T, converter.PayloadCodec) converter.DataConverter{
		"codec": func(_ *testing.T, c converter.PayloadCodec) converter.DataConverter { return codecs(c) },
		"nested": func(_ *testing.T, c converter.PayloadCodec) converter.DataConverter {
			return converter.NewCodecDataConverter(codecs(c), sealing{})
		},
		"keyed":      func(_ *testing.T, c converter.PayloadCodec) converter.DataConverter { return &keyed{codecs(c), c} },
		"delegating": func(_ *testing.T, c converter.PayloadCodec) converter.DataConverter { return delegating{codecs(c)} },
		"remote": func(t *testing.T, c converter.PayloadCodec) converter.DataConverter {
			return converter.NewRemoteDataConverter(converter.GetDefaultDataConverter(), converter.RemoteDataConverterOptions{Endpoint: codecServer(t, c)})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			service := new(keyService)
			test(t, service, build(t, service))
		})
	}
}

// fewCalls checks, and resets, the count of calls for 1,000 records. The codec server takes about 200 in a request.
func fewCalls(t *testing.T, calls *atomic.Int32, most int, what string) {
	t.Helper()
	if strings.HasSuffix(t.Name(), "/remote") {
		most += 25
	}
	count := int(calls.Swap(0))
	require.Positive(t, count, what)
	require.LessOrEqual(t, count, most, what)
}

func (r *rig) standalone() provider.Stream {
	stream := r.streams.Standalone("s")
	require.NoError(r.t, stream.Create(r.ctx, streambed.Policy{}))
	return stream
}

func producerOn[T any](r *rig, topic provider.Topic[T], stream provider.Stream) *provider.Producer[T] {
	p, err := topic.ProducerOn(r.ctx, stream, streambed.ProducerOptions{ID: "p"})
	require.NoError(r.t, err)
	return p
}

// subscribed returns the first values of a topic.
func subscribed[T any](ctx context.Context, topic provider.Topic[T], stream provider.Stream, count int) (values []T, _ error) {
	for record, err := range topic.Subscribe(ctx, stream) {
		if err != nil {
			return values, err
		}
		if values = append(values, record.Value); len(values) == count {
			break
		}
	}
	return values, nil
}

func TestOneCodecCallServesAnAppendOrAPage(t *testing.T) {
	eachConverter(t, func(t *testing.T, service *keyService, dc converter.DataConverter) {
		r, values := newRig(t, withConverter(dc)), numbered("#", 1000)
		stream := r.standalone()
		cursor, err := producerOn(r, tokens, stream).Append(r.ctx, values...)
		require.NoError(t, err)
		fewCalls(t, &service.encodes, 1, "Append")

		read, err := subscribed(r.ctx, tokens, stream, len(values))
		require.NoError(t, err)
		require.Equal(t, values, read)
		fewCalls(t, &service.decodes, 4, "Subscribe")

		require.Len(t, collect(t, stream.Snapshot(r.ctx, streambed.Beginning())), len(values))
		require.Zero(t, service.decodes.Load(), "nothing is decoded without a Get")
		require.Equal(t, values, showAll(t, stream.Snapshot(r.ctx, streambed.Beginning())))
		fewCalls(t, &service.decodes, 4, "Snapshot")

		// Each record is what the converter makes of its value alone.
		page, err := r.store.Read(r.ctx, streambed.ReadRequest{Stream: cursor.Stream, Start: streambed.At(500), Limit: 1})
		require.NoError(t, err)
		alone, err := dc.ToPayload(values[500])
		require.NoError(t, err)
		require.Equal(t, streambed.NewMetadata(alone.GetMetadata()), page.Records[0].Metadata)
		if !strings.HasSuffix(t.Name(), "/nested") {
			require.Equal(t, alone.GetData(), page.Records[0].Body)
		}
	})
}

type note struct {
	Text  string
	Tags  []string
	Score float64
}

var notes = provider.NewTopic[*note]("notes")

func TestOneCodecCallServesWhatWasSent(t *testing.T) {
	eachConverter(t, func(t *testing.T, service *keyService, dc converter.DataConverter) {
		r := newRig(t, withConverter(dc))
		stream := r.standalone()
		p, reused := producerOn(r, notes, stream), &note{Tags: []string{""}}
		var want []*note
		var gate sync.RWMutex
		service.trouble.Store(new(func(string) error {
			gate.RLock()
			defer gate.RUnlock()
			return nil
		}))
		for i, text := range numbered("#", 1000) {
			// By now even a converter that cannot be taken apart has been found slow, and Send does not wait for it.
			if i == 3 {
				gate.Lock()
			}
			reused.Text, reused.Tags[0] = text, text
			require.NoError(t, p.Send(r.ctx, reused))
			want = append(want, &note{Text: text, Tags: []string{text}})
		}
		reused.Tags[0] = "changed"
		gate.Unlock()
		require.ErrorIs(t, p.Send(r.ctx, &note{Score: math.NaN()}), converter.ErrUnableToEncode)
		require.ErrorIs(t, p.Send(r.ctx, &note{Text: "\xff"}), streambed.ErrInvalid)
		require.NoError(t, p.Finish(r.ctx))
		fewCalls(t, &service.encodes, 5, "Send")
		read, err := subscribed(r.ctx, notes, stream, len(want)+1)
		require.NoError(t, err)
		require.Equal(t, append(want, nil), read, "the Finish record is last")
	})
}

func TestSentBytesAreNotTheCallers(t *testing.T) {
	t.Parallel()
	r, blobs := newRig(t, withCodec(new(keyService))), provider.NewTopic[[]byte]("blobs")
	stream, buffer := r.standalone(), []byte("#0")
	p := producerOn(r, blobs, stream)
	for range 3 {
		require.NoError(t, p.Send(r.ctx, buffer))
		buffer[1]++
	}
	require.ErrorAs(t, p.Send(r.ctx, make([]byte, streambed.MaxRecordBytes+1)), new(*streambed.LimitError))
	require.NoError(t, p.Flush(r.ctx))
	read, err := subscribed(r.ctx, blobs, stream, 3)
	require.NoError(t, err)
	require.Equal(t, "[#0 #1 #2]", fmt.Sprintf("%s", read))
}

func TestOneCodecCallServesATaskOrItsReaders(t *testing.T) {
	eachConverter(t, func(t *testing.T, service *keyService, dc converter.DataConverter) {
		values := numbered("#", 1000)
		var published, read, snapshot atomic.Int32
		wf := func(ctx workflow.Context) error {
			for _, value := range values {
				must(tokens.Publish(ctx, value))
			}
			if err := notes.Publish(ctx, &note{Score: math.NaN()}); !errors.Is(err, converter.ErrUnableToEncode) {
				return fmt.Errorf("a bad value got %w", err)
			}
			log, err := provider.Watch(ctx)
			must(errors.Join(err, log.Flush(ctx)))
			published.Store(service.encodes.Swap(0))
			service.decodes.Store(0)
			// A new Reader for each record shares the place, and what was decoded ahead.
			var got []string
			for range values {
				got = append(got, take(ctx, tokens.Reader(ctx), 1)...)
			}
			read.Store(service.decodes.Swap(0))
			for record, err := range tokens.Snapshot(ctx, log, 0) {
				must(err)
				got = append(got, record.Value)
			}
			snapshot.Store(service.decodes.Swap(0))
			if !slices.Equal(got, slices.Concat(values, values)) {
				return fmt.Errorf("read %q", got)
			}
			return nil
		}
		r := newRig(t, withConverter(dc), withWorker(worker.Options{DeadlockDetectionTimeout: patience})).serve(wf)
		require.NoError(t, r.startWith(client.StartWorkflowOptions{WorkflowTaskTimeout: patience}).Get(r.ctx, nil))
		fewCalls(t, &read, 4, "Reader")
		fewCalls(t, &snapshot, 4, "Snapshot")
		// Publish must say at once whether a value encodes, and only such a converter itself can tell.
		if strings.HasSuffix(t.Name(), "/delegating") {
			return
		}
		fewCalls(t, &published, 1, "Publish")
		require.NoError(t, replay(t, r.history(""), wf, worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{r.streams}, DataConverter: dc, DisableDeadlockDetection: true}))
		require.Zero(t, published.Load(), "a replay encodes nothing")
	})
}

func TestOneCodecCallServesAnHTTPRequest(t *testing.T) {
	eachConverter(t, func(t *testing.T, service *keyService, dc converter.DataConverter) {
		s, body := newRig(t, withConverter(dc)).site(), `["`+strings.Join(numbered("#", 1000), `","`)+`"]`
		s.send(201, "PUT", "/v1/stream/s", "")
		s.send(204, "POST", "/v1/stream/s", body, "Stream-Closed: true")
		fewCalls(t, &service.encodes, 1, "an append")
		require.Equal(t, body, s.get(200, "/v1/stream/s"))
		fewCalls(t, &service.decodes, 1, "a read")
		require.Contains(t, s.get(200, "/v1/stream/s?offset=-1&live=sse"), body)
		fewCalls(t, &service.decodes, 1, "SSE")
	})
}

// swelling adds half to each payload.
type swelling struct{}

func (swelling) Encode(payloads []*commonpb.Payload) (swollen []*commonpb.Payload, _ error) {
	for _, p := range payloads {
		swollen = append(swollen, &commonpb.Payload{Metadata: p.GetMetadata(), Data: slices.Concat(p.GetData(), p.GetData()[:len(p.GetData())/2])})
	}
	return swollen, nil
}

func (swelling) Decode(payloads []*commonpb.Payload) (plain []*commonpb.Payload, _ error) {
	for _, p := range payloads {
		plain = append(plain, &commonpb.Payload{Metadata: p.GetMetadata(), Data: p.GetData()[:(2*len(p.GetData())+2)/3]})
	}
	return plain, nil
}

func TestPublishMeetsTheLimitsAfterTheCodecInAReplayToo(t *testing.T) {
	t.Parallel()
	blobs := provider.NewTopic[[]byte]("blobs")
	wf := func(ctx workflow.Context) (count int, _ error) {
		if err := blobs.Publish(ctx, make([]byte, 3<<20)); !errors.As(err, new(*streambed.LimitError)) {
			return 0, fmt.Errorf("a record that the codec makes too large got %w", err)
		}
		for blobs.Publish(ctx, make([]byte, 100_000)) == nil {
			count++
		}
		if nextTask(ctx); count != streambed.MaxBatchBytes/150_000 {
			panic(count)
		}
		return count, nil
	}
	r := newRig(t, withCodec(swelling{}), withWorker(worker.Options{DeadlockDetectionTimeout: patience})).serve(wf)
	require.EqualValues(t, result[int](r, r.start()), r.describe().End)
	require.NoError(t, replay(t, r.history(""), wf, worker.WorkflowReplayerOptions{
		Plugins: []worker.Plugin{r.streams}, DataConverter: codecs(swelling{}), DisableDeadlockDetection: true,
	}))
}

// How far a workflow's reader has read ahead differs in a replay, so it must not show.
func TestARecordThatDecodesInPartHasNoValue(t *testing.T) {
	t.Parallel()
	r := newRig(t, withCodec(sealing{}))
	stream, half := r.standalone(), map[string]any{"Text": "a", "Score": "not a number"}
	_, err := producerOn(r, provider.NewTopic[any](notes.Name()), stream).Append(r.ctx, half, half)
	require.NoError(t, err)
	for record, err := range notes.Subscribe(r.ctx, stream) {
		require.ErrorAs(t, err, new(*provider.DecodeError))
		require.Nil(t, record.Value)
		break
	}
}

func TestARecordThatDoesNotDecodeIsReportedAtItsOwnOffset(t *testing.T) {
	eachConverter(t, func(t *testing.T, service *keyService, dc converter.DataConverter) {
		r := newRig(t, withConverter(dc))
		stream, values := r.standalone(), make([]any, 400)
		for i := range values {
			values[i] = fmt.Sprint("#", i, ".")
		}
		values[7], values[200] = 7, 200
		_, err := producerOn(r, provider.NewTopic[any](tokens.Name()), stream).Append(r.ctx, values...)
		require.NoError(t, err)
		service.failOn("#333.")
		var offset int64
		for record, err := range tokens.Subscribe(r.ctx, stream) {
			undecoded, skippable := errors.AsType[*provider.DecodeError](err)
			switch offset {
			case 7, 200:
				require.True(t, skippable, err)
				require.Equal(t, offset, undecoded.Offset)
			case 333:
				require.False(t, skippable)
				require.Regexp(t, `offset 333: .*no key for #333\.`, err.Error())
			default:
				require.NoError(t, err)
				require.Equal(t, values[offset], record.Value)
			}
			offset++
		}
		require.EqualValues(t, 334, offset)
		require.Less(t, service.decodes.Load(), int32(120))

		for record, err := range stream.Snapshot(r.ctx, streambed.Beginning()) {
			var text string
			if err = errors.Join(err, record.Value.Get(&text)); slices.Contains([]int64{7, 200, 333}, record.Offset) {
				require.ErrorContains(t, err, fmt.Sprint("offset ", record.Offset))
			} else {
				require.NoError(t, err)
				require.Equal(t, values[record.Offset], text)
			}
		}
	})
}

func TestACodecThatFailsOnceOrPanicsLosesNothing(t *testing.T) {
	eachConverter(t, func(t *testing.T, service *keyService, dc converter.DataConverter) {
		r, values := newRig(t, withConverter(dc)), numbered("#", 60)
		stream := r.standalone()
		p := producerOn(r, tokens, stream)
		failOnce := func(panics bool) {
			service.trouble.Store(new(func(string) error {
				if service.trouble.Store(nil); panics {
					panic(http.ErrAbortHandler)
				}
				return errors.New("throttled")
			}))
		}
		for i, value := range values[:40] {
			if i == 10 || i == 30 {
				require.NoError(t, p.Flush(r.ctx))
				failOnce(i == 10)
			}
			require.NoError(t, p.Send(r.ctx, value))
		}
		require.NoError(t, p.Flush(r.ctx))
		failOnce(true)
		_, err := p.Append(r.ctx, values[40:]...)
		require.NoError(t, err)
		for _, panics := range []bool{false, true} {
			failOnce(panics)
			read, err := subscribed(r.ctx, tokens, stream, len(values))
			require.NoError(t, err)
			require.Equal(t, values, read)
		}
	})
}

func TestSentValuesOutlastACodecOutage(t *testing.T) {
	eachConverter(t, func(t *testing.T, service *keyService, dc converter.DataConverter) {
		r, values := newRig(t, withConverter(dc)), numbered("#", 10)
		stream := r.standalone()
		p := producerOn(r, tokens, stream)
		service.failOn("#7")
		for _, value := range values[:8] {
			require.NoError(t, p.Send(r.ctx, value))
		}
		require.ErrorContains(t, p.Flush(r.ctx), "no key for #7")
		require.ErrorContains(t, p.Send(r.ctx, "#refused"), "no key for #7")
		_, err := p.Append(r.ctx, "#refused")
		require.ErrorContains(t, err, "no key for #7")
		require.Equal(t, values[:7], showAll(t, stream.Snapshot(r.ctx, streambed.Beginning())))

		service.trouble.Store(nil)
		require.NoError(t, errors.Join(p.Send(r.ctx, values[8]), p.Send(r.ctx, values[9]), p.Flush(r.ctx)))
		require.Equal(t, values, showAll(t, stream.Snapshot(r.ctx, streambed.Beginning())))
	})
}

// forgetful loses the answer to an append.
type forgetful struct {
	protocol.Store
	lose *atomic.Bool
}

func (s forgetful) Append(ctx context.Context, req streambed.AppendRequest) (streambed.Cursor, error) {
	cursor, err := s.Store.Append(ctx, req)
	if s.lose.Swap(false) {
		return streambed.Cursor{}, errors.New("the answer was lost")
	}
	return cursor, err
}

func TestRepeatsAreComparedInBatches(t *testing.T) {
	t.Parallel()
	service, lose := new(keyService), new(atomic.Bool)
	for _, dc := range []converter.DataConverter{codecs(sealing{}, service), delegating{codecs(sealing{}, service)}} {
		r := newRig(t, withConverter(dc), withStore(func(s protocol.Store) protocol.Store { return forgetful{s, lose} }))
		stream, values := r.standalone(), numbered("#", 1000)
		p := producerOn(r, tokens, stream)
		lose.Store(true)
		_, err := p.Append(r.ctx, values...)
		require.ErrorContains(t, err, "the answer was lost")
		for _, again := range []*provider.Producer[string]{p, producerOn(r, tokens, stream)} {
			cursor, err := again.Append(r.ctx, values...)
			require.NoError(t, err)
			require.EqualValues(t, len(values), cursor.Offset)
			fewCalls(t, &service.decodes, 1, "a repeat")
		}
		values[600] = "#other"
		_, err = producerOn(r, tokens, stream).Append(r.ctx, values...)
		conflict, ok := errors.AsType[*streambed.ConflictError](err)
		require.True(t, ok, err)
		require.EqualValues(t, 600, conflict.Offset)
		fewCalls(t, &service.decodes, 2, "a conflict")
	}
}

// singly has a codec only in the methods for one value, which its others bypass.
type singly struct {
	converter.DataConverter
	sealed converter.DataConverter
}

func (s singly) ToPayload(value any) (*commonpb.Payload, error) { return s.sealed.ToPayload(value) }

func (s singly) FromPayload(payload *commonpb.Payload, into any) error {
	return s.sealed.FromPayload(payload, into)
}

// bundling makes one payload of all that it is given, as a codec may for a call's arguments.
type bundling struct{}

func (bundling) Encode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	flip(payloads)
	data, err := proto.Marshal(&commonpb.Payloads{Payloads: payloads})
	return []*commonpb.Payload{{Data: data}}, err
}

func (bundling) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	var bundle commonpb.Payloads
	err := proto.Unmarshal(payloads[0].GetData(), &bundle)
	flip(bundle.GetPayloads())
	return bundle.GetPayloads(), err
}

func TestAConverterThatCannotTakeBatchesGetsEachValueAlone(t *testing.T) {
	t.Parallel()
	for _, dc := range []converter.DataConverter{singly{converter.GetDefaultDataConverter(), codecs(new(keyService))}, codecs(bundling{})} {
		r, values := newRig(t, withConverter(dc)), numbered("#secret", 20)
		stream := r.standalone()
		p := producerOn(r, tokens, stream)
		for _, value := range values[:10] {
			require.NoError(t, p.Send(r.ctx, value))
		}
		cursor, err := p.Append(r.ctx, values[10:]...)
		require.NoError(t, err)
		page, err := r.store.Read(r.ctx, streambed.ReadRequest{Stream: cursor.Stream})
		require.NoError(t, err)
		for _, record := range page.Records {
			require.Contains(t, string(record.Body), "terces")
		}
		read, err := subscribed(r.ctx, tokens, stream, len(values))
		require.NoError(t, err)
		require.Equal(t, values, read)
	}
}
