package streambed

import (
	"fmt"
	"strings"
	"unicode"
)

// Limits. Input past one is refused with a [*LimitError], and nothing is written.
const (
	// MaxRecordBytes bounds one record's body.
	MaxRecordBytes = 4 << 20
	// MaxMetadataBytes bounds one record's metadata.
	MaxMetadataBytes = 64 << 10
	// MaxBatchBytes bounds the bodies of one append, or of one task's publishes; and, apart, their metadata.
	MaxBatchBytes = 32 << 20
	// MaxBatchRecords bounds the records of one append, or of one task's publishes.
	MaxBatchRecords = 1 << 20
	// MaxNameBytes bounds a topic, or a producer id that a user chooses.
	MaxNameBytes = 256
	// MaxIDBytes bounds each part of a [Name], and an id made of Temporal's ids.
	MaxIDBytes = 4096
	// MaxPageRecords bounds the records in a [Page].
	MaxPageRecords = 4096
	// MaxPageBytes bounds the bodies and metadata in a [Page] of more than one record.
	MaxPageBytes = 1 << 20
)

// ValidateName checks a topic or producer name: 1 to [MaxNameBytes] bytes of
// UTF-8 with no control characters. The error calls it what.
func ValidateName(what, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%w: the %s is empty", ErrInvalid, what)
	case len(name) > MaxNameBytes:
		return &LimitError{What: what + " bytes", Size: len(name), Limit: MaxNameBytes}
	case strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("%w: %s %q has a control character", ErrInvalid, what, name)
	}
	return validateID(what, name)
}

func validateOptional(what, name string) error {
	if name == "" {
		return nil
	}
	return ValidateName(what, name)
}

// A Budget checks the entries of one batch against the limits, one at a time.
// The zero Budget is an empty batch.
type Budget struct {
	records, bodyBytes, metadataBytes int
	// topic is the last one found valid: nearly every entry repeats it.
	topic string
}

// Add counts e into the batch, or says why it cannot be and counts nothing.
func (b *Budget) Add(e *Entry) error {
	if e.Topic != b.topic && e.Topic != "" {
		if err := ValidateName("topic", e.Topic); err != nil {
			return err
		}
		b.topic = e.Topic
	}
	bodyBytes, metadataBytes := b.bodyBytes+len(e.Body), b.metadataBytes+len(e.Metadata)
	switch {
	case e.Kind.IsNotice():
		return fmt.Errorf("%w: only the store writes %s records", ErrInvalid, e.Kind)
	case len(e.Body) > MaxRecordBytes:
		return &LimitError{What: "record bytes", Size: len(e.Body), Limit: MaxRecordBytes}
	case len(e.Metadata) > MaxMetadataBytes:
		return &LimitError{What: "metadata bytes", Size: len(e.Metadata), Limit: MaxMetadataBytes}
	case max(bodyBytes, metadataBytes) > MaxBatchBytes:
		return &LimitError{What: "batch bytes", Size: max(bodyBytes, metadataBytes), Limit: MaxBatchBytes}
	case b.records == MaxBatchRecords:
		return &LimitError{What: "batch records", Size: b.records + 1, Limit: MaxBatchRecords}
	}
	b.records, b.bodyBytes, b.metadataBytes = b.records+1, bodyBytes, metadataBytes
	return nil
}

func validateEntries(entries []Entry) error {
	var budget Budget
	for i := range entries {
		if err := budget.Add(&entries[i]); err != nil {
			return err
		}
	}
	return nil
}

func validateTopics(topics []string) error {
	for _, topic := range topics {
		if err := ValidateName("topic", topic); err != nil {
			return err
		}
	}
	return nil
}
