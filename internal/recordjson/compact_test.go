package recordjson

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

const everyForm = `{"a":[0,-1.5e+3,2E7,true,false,null,{},[]],"é \"\\\/\b\f\n\r\t\u00eA":"!"}`

func requireAsEncodingJSON(t *testing.T, body []byte) {
	var want bytes.Buffer
	isJSON := utf8.Valid(body) && json.Compact(&want, body) == nil
	got, ok := Compact(new(bytes.Buffer), body)
	require.Equal(t, isJSON, ok, "%q", body)
	if ok {
		require.Equal(t, want.Bytes(), got)
	}
}

func TestEachDamageIsJudgedAsByEncodingJSON(t *testing.T) {
	for i := range len(everyForm) {
		requireAsEncodingJSON(t, []byte(everyForm[:i]))
		requireAsEncodingJSON(t, []byte(everyForm[i:]))
		requireAsEncodingJSON(t, []byte(everyForm[:i]+everyForm[i+1:]))
		for c := range 256 {
			body := []byte(everyForm)
			body[i] = byte(c)
			requireAsEncodingJSON(t, body)
		}
	}
}

func FuzzCompact(f *testing.F) {
	for _, seed := range []string{everyForm, "0", "-", "01", "1.", "1e", `[1,]`, `{"a":1,}`, strings.Repeat("[", 100) + strings.Repeat("]", 100), strings.Repeat("[", 20_000)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(requireAsEncodingJSON)
}
