package segment

// Topics returns the topics of the segment's records, from its header.
func (s *Segment) Topics() []string { return (&reader{data: s.topics}).table(nil) }
