package index_test

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/segment"
)

// A census says, of each kind of key, compression and stored field, whether some sample has it.
type census map[string]bool

// TestTheSamplesHaveTheWholeFormat fails for a new kind of key or field, until it is in the sample of
// a new version. It also fails if this release would lose or rename a field when it writes a value again.
func TestTheSamplesHaveTheWholeFormat(t *testing.T) {
	found, kinds := census{}, map[string]string{}
	source, err := os.ReadFile("keys.go")
	require.NoError(t, err)
	for _, match := range regexp.MustCompile(`(?m)^\s*(?:const )?((space|tag)[A-Z]\w*) += '(.)'`).FindAllStringSubmatch(string(source), -1) {
		found[match[1]], kinds[match[2]+match[3]] = false, match[1]
	}
	// A store that has this key does not open. Package engine tests it apart.
	delete(found, "spaceMove")
	for _, how := range []segment.Compression{segment.None, segment.Fast, segment.Small} {
		found[fmt.Sprint("compression ", how)] = false
	}
	for _, stored := range index.StoredTypes {
		found.count(t, reflect.Zero(stored))
	}

	scanSamples(t, func(key, value []byte) {
		kind := kinds["space"+string(key[:1])]
		if found[kind] = true; kind == "spaceStream" {
			kind = kinds["tag"+string(key[17:18])]
			found[kind] = true
		}
		require.NotEmpty(t, kind, "the key %q is of no kind", key)
		switch {
		case kind == "tagSegment":
			found[fmt.Sprint("compression ", value[1])] = true
		case kind != "spaceName" && bytes.HasPrefix(value, []byte("{")):
			require.Contains(t, index.StoredTypes, kind)
			parsed := reflect.New(index.StoredTypes[kind])
			require.NoError(t, json.Unmarshal(value, parsed.Interface()))
			again, err := json.Marshal(parsed.Interface())
			require.NoError(t, err)
			require.JSONEq(t, withoutRetired(t, value), string(again))
			found.count(t, parsed)
		}
	})
	maps.DeleteFunc(found, func(_ string, present bool) bool { return present })
	require.Empty(t, slices.Sorted(maps.Keys(found)), "no sample has these; see docs/format.md")
}

// retired are the fields of format 1 that mean nothing any more, by their paths.
var retired = []string{
	"wakes", "watch.acked", "watch.lost", "watch.last.n", "watch.last.base", "watch.last.digest", "watch.last.places", "watch.last.lineage", "watch.last.lost",
}

func withoutRetired(t *testing.T, value []byte) string {
	var fields map[string]any
	require.NoError(t, json.Unmarshal(value, &fields))
	for _, path := range retired {
		names, object := strings.Split(path, "."), fields
		for _, name := range names[:len(names)-1] {
			object, _ = object[name].(map[string]any)
		}
		delete(object, names[len(names)-1])
	}
	kept, err := json.Marshal(fields)
	require.NoError(t, err)
	return string(kept)
}

// count enters every field below a value, as present if it is not zero.
func (c census) count(t *testing.T, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v = reflect.New(v.Type().Elem())
		}
		c.count(t, v.Elem())
	case reflect.Slice, reflect.Map:
		c.count(t, reflect.Zero(v.Type().Elem()))
		for _, element := range v.Seq2() {
			c.count(t, element)
		}
	case reflect.Struct:
		if v.Type().Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
			return
		}
		for field, value := range v.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if key == "-" || (!field.IsExported() && !field.Anonymous) {
				continue
			}
			name := v.Type().String() + "." + field.Name
			require.True(t, key != "" || field.Anonymous, "%s has no name of its own in JSON, so renaming it would change the format", name)
			c[name] = c[name] || !value.IsZero()
			c.count(t, value)
		}
	}
}

func scanSamples(t *testing.T, visit func(key, value []byte)) {
	samples, err := filepath.Glob("../engine/testdata/format*/STREAMBED")
	require.NoError(t, err)
	for _, marker := range samples {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Dir(marker))))
		keys, err := engine.OpenKeys(dir, engine.Options{MemoryBytes: 4 << 20})
		require.NoError(t, err)
		var pairs [][2][]byte
		require.NoError(t, keys.View(t.Context(), func(view index.View) error {
			return view.Scan([]byte{0}, []byte{0xff}, index.Ascending, func(key, value []byte) (bool, error) {
				pairs = append(pairs, [2][]byte{bytes.Clone(key), bytes.Clone(value)})
				return true, nil
			})
		}))
		require.NoError(t, keys.Close())
		for _, pair := range pairs {
			visit(pair[0], pair[1])
		}
	}
}
