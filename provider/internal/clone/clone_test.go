package clone

import (
	"encoding/json"
	"io"
	"log/slog"
	"math/big"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

type inner struct{ Bytes []byte }

type everything struct {
	inner
	Time    time.Time
	Pointer **int
	Array   [1][]string
	Map     map[string]*inner
	Any     any
	Raw     json.RawMessage
	Empty   []int
	Nil     map[int]int
	hidden  *int
}

func build() everything {
	return everything{
		inner: inner{[]byte("a")}, Time: time.Unix(1, 2), Pointer: new(new(1)), Array: [1][]string{{"b"}}, Map: map[string]*inner{"c": {[]byte("d")}},
		Any: []any{map[string]any{"e": 1.5}}, Raw: []byte("2"), Empty: []int{}, hidden: nil,
	}
}

func TestACopySharesNothing(t *testing.T) {
	original := build()
	copied, ok := For[everything]()(original)
	require.True(t, ok)
	require.Equal(t, build(), copied)
	copied.Bytes[0], **copied.Pointer, copied.Array[0][0], copied.Map["c"].Bytes[0], copied.Raw[0] = 0, 0, "", 0, 0
	copied.Any.([]any)[0].(map[string]any)["e"], copied.Map["f"] = 0, nil
	require.Equal(t, build(), original)
}

func TestAMessageIsCopied(t *testing.T) {
	original := &commonpb.Payload{Data: []byte("a")}
	copied, ok := Of(original)
	require.True(t, ok)
	require.True(t, proto.Equal(original, copied))
	copied.Data[0] = 0
	require.Equal(t, "a", string(original.GetData()))

	type labelled struct {
		*commonpb.Payload
		Label string
	}
	for _, message := range []*commonpb.Payload{original, nil} {
		outer, ok := Of(&labelled{message, "b"})
		require.True(t, ok)
		require.Equal(t, "b", outer.Label)
	}
}

// A guarded value takes its lock to be marshalled.
type guarded struct {
	mu     sync.Mutex
	Counts map[string]int
}

func (g *guarded) MarshalJSON() ([]byte, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return json.Marshal(g.Counts)
}

// An outcome is unmarshalled to a sentinel, which is compared by identity.
type outcome struct{ Err error }

func (o *outcome) UnmarshalJSON([]byte) error {
	o.Err = io.EOF
	return nil
}

func TestWhatMarshalsItselfIsRefusedUnlessItIsPlainData(t *testing.T) {
	for i, value := range []any{new(guarded), make([]guarded, 1), outcome{io.EOF}, map[string]*outcome{"a": {io.EOF}}} {
		_, ok := Of(value)
		require.False(t, ok, i)
	}
	for i, value := range []any{(*guarded)(nil), new(time.Now()), new(slog.LevelInfo), net.IPv6loopback, new(json.RawMessage("1")), structpb.NewBoolValue(true)} {
		_, ok := Of(value)
		require.True(t, ok, i)
	}
}

func TestWhatCannotBeCopiedIsRefused(t *testing.T) {
	cycle := map[string]any{}
	cycle["a"], cycle["b"] = cycle, cycle
	for i, value := range []any{cycle, big.NewInt(1), everything{hidden: new(1)}, make(chan int), func() {}, map[*int]int{new(1): 1}} {
		_, ok := Of(value)
		require.False(t, ok, i)
	}
}
