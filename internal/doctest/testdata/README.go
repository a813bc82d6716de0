package prelude

func must[T any](value T, _ error) T { return value }
