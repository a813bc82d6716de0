package provider_test

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

func (r *rig) snapshot() []string {
	return showAll(r.t, r.stream().Snapshot(r.ctx, streambed.Beginning()))
}

func TestSplitCharactersAreJoined(t *testing.T) {
	t.Parallel()
	const text = "café 日本 🙂\uFFFD!"
	for _, r := range []*rig{newRig(t), newRig(t, encrypted())} {
		p, values := r.producer(streambed.ProducerOptions{ID: "model"}), []string{}
		for i := range len(text) {
			values = append(values, text[i:i+1], "")
			require.NoError(t, errors.Join(p.Send(r.ctx, text[i:i+1]), p.Flush(r.ctx), failure(p.Append(r.ctx, ""))))
		}
		require.NoError(t, failure(r.producer(streambed.ProducerOptions{ID: "model"}).Append(r.ctx, values...)), "a repeat")
		require.Len(t, r.snapshot(), len(values))
		require.Equal(t, text, strings.Join(r.snapshot(), ""))
	}
}

func TestTextThatCannotBeJoinedIsRefused(t *testing.T) {
	t.Parallel()
	var away atomic.Bool
	r := newRig(t, beforeAppend(func(streambed.AppendRequest) error {
		if away.Swap(false) {
			return errors.New("the disk is away")
		}
		return nil
	}))
	p := r.producer(streambed.ProducerOptions{})
	require.ErrorIs(t, p.Send(r.ctx, "a\xffb"), streambed.ErrInvalid)
	require.ErrorIs(t, failure(p.Append(r.ctx, "ok", "\xa9")), streambed.ErrInvalid)
	require.NoError(t, failure(p.Append(r.ctx, "caf\xc3")))
	away.Store(true)
	require.ErrorContains(t, failure(p.Append(r.ctx, "\xa9!\xe6")), "away")
	require.NoError(t, failure(p.Append(r.ctx, "\xa9!\xe6")))
	require.ErrorContains(t, p.Send(r.ctx, "x"), "unfinished character")
	require.NoError(t, p.Send(r.ctx, "x\xc3"))
	require.ErrorContains(t, p.Finish(r.ctx), "unfinished character")
	require.Equal(t, []string{"caf", "é!", "x", "<finish>"}, r.snapshot())

	r = newRig(t).serve(func(ctx workflow.Context) error {
		return act(workflow.WithRetryPolicy(ctx, temporal.RetryPolicy{MaximumAttempts: 1})).Get(ctx, nil)
	}, func(ctx context.Context) error { return sendAll(ctx, []string{"caf\xc3"}) })
	require.ErrorContains(t, r.start().Get(r.ctx, nil), "unfinished character")
}

// hexText keeps any bytes.
type hexText string

func (h hexText) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, []byte(h)), nil }

func (h *hexText) UnmarshalText(text []byte) error {
	raw, err := hex.AppendDecode(nil, text)
	*h = hexText(raw)
	return err
}

type hiddenText struct{ text string }

func (h hiddenText) MarshalJSON() ([]byte, error) { return json.Marshal(h.text) }

func TestNoValueIsGarbled(t *testing.T) {
	t.Parallel()
	type message struct {
		Text    string
		ID      hexText
		Raw     json.RawMessage
		Time    time.Time
		Skipped string `json:"-"`
	}
	type embedding struct{ *message }
	const half = "caf\xc3"
	for _, r := range []*rig{newRig(t), newRig(t, encrypted())} {
		p, err := provider.NewTopic[any]("any").ProducerOn(r.ctx, r.stream(), streambed.ProducerOptions{})
		require.NoError(t, err)
		require.ErrorContains(t, p.Send(r.ctx, message{Text: half}), "not UTF-8 in value.Text")
		for _, value := range []any{
			&message{Text: half, ID: half}, embedding{&message{Text: half}}, map[string]int{half: 1}, map[int]string{1: half},
			[]string{"", half}, [1]string{half}, new(half), []any{map[string]any{"a": new(half)}}, hiddenText{half},
		} {
			require.ErrorIs(t, p.Send(r.ctx, value), streambed.ErrInvalid, "%#v", value)
		}
		notify := provider.NotifyRequest{Channel: r.ref("c"), Counter: 1, Metadata: map[string]any{"note": half}}
		require.ErrorIs(t, failure(r.channels().Notify(r.ctx, notify)), streambed.ErrInvalid)
		good := []any{
			nil, []byte(half), hexText(half), []string{`\ufffd`},
			message{Text: "\uFFFD", ID: half, Raw: json.RawMessage(`"\ufffd"`), Time: time.Now(), Skipped: half},
		}
		require.NoError(t, failure(p.Append(r.ctx, good...)))
		require.EqualValues(t, len(good), r.describe().End)
	}
}

func TestPublishJoinsAndRefusesTheSameInAReplay(t *testing.T) {
	t.Parallel()
	wf := func(ctx workflow.Context) error {
		must(tokens.Publish(ctx, "caf\xc3"))
		nextTask(ctx)
		if err := tokens.Publish(ctx, "\xa9"+strings.Repeat("!", streambed.MaxRecordBytes)); err == nil {
			panic("past the limit")
		}
		must(tokens.Publish(workflow.WithValue(ctx, t, 1), "\xa9!"))
		for range 2 {
			if err := tokens.Publish(ctx, "\xff"); !errors.Is(err, streambed.ErrInvalid) {
				panic(err)
			}
			nextTask(ctx)
		}
		must(tokens.Publish(ctx, "\xc3"))
		if err := tokens.Finish(ctx); !errors.Is(err, streambed.ErrInvalid) {
			panic(err)
		}
		return nil
	}
	r := newRig(t).serve(wf)
	require.NoError(t, r.start().Get(r.ctx, nil))
	require.Equal(t, []string{"caf", "é!", "", "<finish>"}, r.all(streambed.Beginning()))
	require.NoError(t, r.replay("", wf))
}

// A publish leaves no trace in History, so the first release recorded for a bad value just what is recorded for a good one.
func TestABadValueThatHistoryTookIsTakenInItsReplay(t *testing.T) {
	t.Parallel()
	wf := func(bad bool) any {
		return func(ctx workflow.Context) (string, error) {
			for _, value := range []any{"\xff", "caf\xc3", "x", []string{"\xff"}, &commonpb.Payload{}} {
				if !bad {
					value = "good"
				}
				must(provider.NewTopic[any]("any").Publish(ctx, value))
			}
			must(provider.NewTopic[int]("asleep").Publish(ctx, 1))
			awaitSignal(ctx, "go on")
			refusal := tokens.Publish(ctx, "\xff")
			nextTask(ctx)
			return refusal.Error(), nil
		}
	}
	r := newRig(t).serve(wf(false))
	run := r.start()
	require.NoError(t, failure(first(provider.NewTopic[int]("asleep").Subscribe(r.ctx, r.stream()))))
	r.close()
	r = newRig(t, inDir(r.dir), onQueue(r.queue)).serve(wf(true))
	r.signal("go on")
	require.Contains(t, result[string](r, run), "not UTF-8", "once it is live again, the run is refused")
	require.NoError(t, r.replay("", wf(true)))
}

func refusesPayloads[T any](r *rig) {
	var topic provider.Topic[T]
	require.ErrorContains(r.t, failure(topic.ProducerOn(r.ctx, r.stream(), streambed.ProducerOptions{})), "converter.RawValue")
	_, err := first(provider.NewTopic[T]("tokens").Subscribe(r.ctx, r.stream()))
	require.ErrorContains(r.t, err, "converter.RawValue")
	record, err := first(r.stream().Snapshot(r.ctx, streambed.Beginning()))
	require.NoError(r.t, err)
	require.ErrorIs(r.t, record.Value.Get(new(T)), streambed.ErrInvalid)
}

func TestPayloadTypesAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.append("a")
	refusesPayloads[*commonpb.Payload](r)
	refusesPayloads[commonpb.Payload](r)
	refusesPayloads[*commonpb.Payloads](r)
	refusesPayloads[[]*commonpb.Payload](r)
	refusesPayloads[*converter.RawValue](r)
	wf := func(ctx workflow.Context) error {
		topic := provider.NewTopic[*commonpb.Payload]("tokens")
		for _, err := range []error{failure(topic.Reader(ctx).Next(ctx)), topic.Publish(ctx, new(commonpb.Payload))} {
			if !errors.Is(err, streambed.ErrInvalid) {
				panic(err)
			}
		}
		return nil
	}
	require.NoError(t, r.serve(wf).start().Get(r.ctx, nil))
	require.NoError(t, r.replay("", wf))
}

// bytewise keeps strings as they are.
type bytewise struct{ converter.DataConverter }

func (b bytewise) ToPayload(value any) (*commonpb.Payload, error) {
	return &commonpb.Payload{Data: []byte(value.(string))}, nil
}

func (b bytewise) FromPayload(payload *commonpb.Payload, into any) error {
	*into.(*string) = string(payload.GetData())
	return nil
}

func TestAConverterThatKeepsAnyBytesIsLeftToIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, withClient(func(o *client.Options) { o.DataConverter = bytewise{converter.GetDefaultDataConverter()} }))
	r.append("caf\xc3", "\xff")
	require.Equal(t, []string{"caf\xc3", "\xff"}, r.snapshot())
}
