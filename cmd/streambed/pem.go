package main

import (
	"cmp"
	"crypto/tls"
	"fmt"

	"github.com/streambed/streambed/internal/savedtext"
)

// maxPEMBytes is many times a system's whole bundle of authorities.
const maxPEMBytes = 4 << 20

func readPEM(path string) ([]byte, error) {
	in, err := openInput(path)
	if err != nil {
		return nil, err
	}
	defer in.close()
	text, err := savedtext.ReadAll(in.file, maxPEMBytes)
	if err != nil {
		return nil, fmt.Errorf("%s is not a PEM file: %w", in.name, err)
	}
	return text, nil
}

func readKeyPair(certificatePath, keyPath string) (tls.Certificate, error) {
	certificate, certificateErr := readPEM(certificatePath)
	key, keyErr := readPEM(keyPath)
	if err := cmp.Or(certificateErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}
