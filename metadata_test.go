package streambed_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func TestMetadataRoundTripsInOrder(t *testing.T) {
	long := strings.Repeat("\x00\xff", 200)
	metadata := streambed.NewMetadata(map[string][]byte{"b": []byte(long), "a": nil, "": []byte("v")})
	var fields []string
	for key, value := range metadata.All() {
		fields = append(fields, key, value)
	}
	require.Equal(t, []string{"", "v", "a", "", "b", long}, fields)
	require.Empty(t, streambed.NewMetadata(nil))
	require.NotEqual(t, streambed.NewMetadata(map[string][]byte{"ab": nil}), streambed.NewMetadata(map[string][]byte{"a": []byte("b")}))
}

func TestForeignMetadataIsOneField(t *testing.T) {
	for _, text := range []string{"plain text", "\xff", strings.Repeat("\xff", 20)} {
		require.Equal(t, map[string]string{text: ""}, maps.Collect(streambed.Metadata(text).All()))
	}
}
