package flatjson

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

type (
	role  string
	token struct {
		Text    string `json:"text"`
		Upper   string `json:"TEXT,omitempty"`
		Role    role
		Index   int8  `json:"index"`
		Sent    int64 `json:"sent,omitzero"`
		Done    bool  `json:"done"`
		Skipped int   `json:"-"`
		Dash    int   `json:"dashed-name"`
		hidden  int
	}
	shouted string
	// None of these is flat.
	quoted struct {
		Index int `json:"index,string"`
	}
	embedding struct{ token }
	custom    struct{ Role shouted }
	numbered  struct{ Role json.Number }
	renamed   struct {
		Role  string
		Other string `json:"Role"`
	}
)

func (s *shouted) UnmarshalText(text []byte) error {
	*s = shouted(strings.ToUpper(string(text)))
	return nil
}

func agree[T comparable](t *testing.T, data []byte, start T) {
	want, got := start, start
	wantErr, gotErr := json.Unmarshal(data, &want), Unmarshal(data, &got)
	if want != got || !reflect.DeepEqual(wantErr, gotErr) {
		t.Fatalf("%q gave %+v and %v, not %+v and %v", data, got, gotErr, want, wantErr)
	}
}

func FuzzUnmarshalAgreesWithPackageJSON(f *testing.F) {
	for _, seed := range []string{
		`{"text":"é","TEXT":"b","Role":"c","index":127,"sent":9223372036854775807,"done":true,"-":3}`,
		`{"index":128}`, `{"sent":9223372036854775808}`, `{"sent":18446744073709551617}`, `{"index":01}`, `{"index":-1}`, `{"index":1.5}`, `{"index":1e1}`, `{"index":"1"}`,
		`{"text":"a\n"}`, "{\"text\":\"\xff\"}", "{\"text\":\"\t\"}", `{"text":"a","text":"b"}`, `{"text":"a",}`, `{"text":"a"} x`, `{"text":null}`, `{"Text":"a"}`,
		`{"Role":"a"}`, `{"done":false,"text":"a"}`, `{"done":truex}`, `{"Skipped":1,"hidden":2}`, `{"text":"a"`, `{}`, `}`, ``, `"a"`, `"a`, `1`, `true`, `null`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		agree(t, data, token{})
		agree(t, data, token{Text: "kept", Done: true, hidden: 1})
		agree(t, data, "")
		agree(t, data, 0)
		agree(t, data, false)
		agree(t, data, shouted(""))
		agree(t, data, struct{}{})
		agree(t, data, quoted{})
		agree(t, data, embedding{})
		agree(t, data, custom{})
		agree(t, data, numbered{})
		agree(t, data, renamed{})
	})
}

func TestWhatMarshalWritesIsReadWithoutPackageJSON(t *testing.T) {
	for _, want := range []token{{}, {Text: " café", Upper: "b", Role: "c", Index: 7, Sent: 1 << 62, Done: true, Dash: 1}} {
		data, err := json.Marshal(want)
		require.NoError(t, err)
		var got token
		require.True(t, unmarshalFlat(data, reflect.ValueOf(&got).Elem()))
		require.Equal(t, want, got)
	}
}
