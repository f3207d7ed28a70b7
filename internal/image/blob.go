package image

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/opencontainers/go-digest"
)

// maxBuffered is the largest layer that is fetched whole before it is read. That covers
// nearly every bundle, and lets the next source step in for one that sends wrong bytes.
const maxBuffered = 1 << 20

// layer opens a layer at this session's source, or else at the first fallback that has it.
func (s *session) layer(ctx context.Context, layer descriptor, fallbacks []Reference) (io.ReadCloser, error) {
	var body io.ReadCloser
	patience := mirrorPatience
	if layer.Size > maxBuffered {
		patience = 0 // The stream outlives this call.
	}
	open := func(ctx context.Context, s *session) (err error) {
		if layer.Size > maxBuffered {
			body, err = s.blob(ctx, layer)
			return err
		}
		data, err := s.smallBlob(ctx, layer)
		body = io.NopCloser(bytes.NewReader(data))
		return err
	}
	turn, cancel := share(ctx, len(fallbacks)+1, patience)
	err := open(turn, s)
	cancel()
	if err != nil && len(fallbacks) > 0 && ctx.Err() == nil {
		if _, fallbackErr := s.guard.opts.firstOf(ctx, fallbacks, patience, open); fallbackErr == nil {
			return body, nil
		}
	}
	return body, err
}

func (s *session) smallBlob(ctx context.Context, blob descriptor) ([]byte, error) {
	body, err := s.blob(ctx, blob)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data := bytes.NewBuffer(make([]byte, 0, blob.Size+bytes.MinRead))
	_, err = data.ReadFrom(body)
	return data.Bytes(), err
}

func (s *session) blob(ctx context.Context, blob descriptor) (io.ReadCloser, error) {
	resp, err := s.get(ctx, http.MethodGet, "blobs/"+blob.Digest.String()) //nolint:bodyclose // The caller closes it.
	if err != nil {
		return nil, err
	}
	return &verifiedBody{ReadCloser: resp.Body, session: s, digest: blob.Digest, left: blob.Size, verifier: blob.Digest.Verifier()}, nil
}

// verifiedBody ends in io.EOF only if it held exactly the blob, and else in an *Error.
type verifiedBody struct {
	io.ReadCloser
	session  *session
	digest   digest.Digest
	left     int64
	verifier digest.Verifier
	err      error
}

func (b *verifiedBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.ReadCloser.Read(p)
	_, _ = b.verifier.Write(p[:n])
	b.session.received(n)
	b.left -= int64(n)
	switch {
	case b.left < 0, errors.Is(err, io.EOF) && (b.left > 0 || !b.verifier.Verified()):
		b.err = b.session.corrupt(b.digest)
	case errors.Is(err, io.EOF):
		b.err = io.EOF
	case err != nil:
		b.err = networkError(b.session.ref.Host, err)
	}
	return n, b.err
}

func (s *session) corrupt(want digest.Digest) *Error {
	return errorf(Corrupt, "%s sent bytes that do not match digest %s of %s; check the registry and any proxy, or push the image again",
		s.ref.Host, want, s.ref.Repository())
}

func (s *session) received(bytes int) {
	if report := s.guard.opts.Received; report != nil && bytes > 0 {
		report(bytes)
	}
}
