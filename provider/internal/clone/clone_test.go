package clone

import (
	"encoding/json"
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"google.golang.org/protobuf/proto"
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

func TestWhatCannotBeCopiedIsRefused(t *testing.T) {
	cycle := map[string]any{}
	cycle["a"], cycle["b"] = cycle, cycle
	for i, value := range []any{cycle, big.NewInt(1), everything{hidden: new(1)}, make(chan int), func() {}, map[*int]int{new(1): 1}} {
		_, ok := Of(value)
		require.False(t, ok, i)
	}
}
