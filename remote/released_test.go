package remote_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protodesc"

	"github.com/streambed/streambed/remote/internal/wire"
)

// Clients and servers of different releases meet, and both sides of a test would agree on a renumbering.
func TestTheProtocolKeepsWhatWasReleased(t *testing.T) {
	var lines []string
	file := protodesc.ToFileDescriptorProto(wire.File_streambed_v2_store_proto)
	for _, m := range file.GetService()[0].GetMethod() {
		lines = append(lines, fmt.Sprint(m.GetName(), "(", m.GetInputType(), " ", m.GetClientStreaming(), ") ", m.GetOutputType(), " ", m.GetServerStreaming()))
	}
	for messages := file.GetMessageType(); len(messages) > 0; messages = messages[1:] {
		m := messages[0]
		messages = append(messages, m.GetNestedType()...)
		for _, r := range m.GetReservedRange() {
			lines = append(lines, fmt.Sprint(m.GetName(), " ", r.GetStart(), " reserved"))
		}
		for _, f := range m.GetField() {
			lines = append(lines, strings.TrimSpace(fmt.Sprintln(m.GetName(), f.GetNumber(), f.GetName(), f.GetLabel(), f.GetType(), f.GetTypeName())))
		}
	}
	for _, e := range file.GetEnumType() {
		for _, v := range e.GetValue() {
			lines = append(lines, fmt.Sprint(e.GetName(), " ", v.GetNumber(), " ", v.GetName()))
		}
	}
	released, err := os.ReadFile("testdata/released.txt")
	require.NoError(t, err)
	require.ElementsMatch(t, strings.FieldsFunc(string(released), func(r rune) bool { return r == '\n' || r == '\r' }), lines,
		"add what is new to testdata/released.txt, and change no line of it")
}
