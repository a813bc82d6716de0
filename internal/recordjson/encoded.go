package recordjson

import "github.com/streambed/streambed"

// IsPlain reports whether an entry is labelled as one that is posted or appended with no codec.
func IsPlain(entry *streambed.Entry) bool {
	return entry.Metadata == JSONMetadata || entry.Metadata == BytesMetadata
}

// MayBeEncoded reports whether a record of a stream with this owner can have been through a codec.
func MayBeEncoded(owner streambed.Owner, r *streambed.Record) bool {
	plain := owner == streambed.OwnerNone && IsPlain(&r.Entry)
	return r.Kind == streambed.Data && r.Metadata != "" && !plain
}
