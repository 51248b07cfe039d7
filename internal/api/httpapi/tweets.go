package httpapi

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tlcache/internal/service"
	"tlcache/internal/state/tweets"
)

// maxBodyBytes fits the longest text with every byte as a \u escape.
const maxBodyBytes = 8 * tweets.MaxTextBytes

func (s *Server) getTweet(r *http.Request) (response, error) {
	var request service.TweetRequest
	err := parameters{"viewer": false}.parse(r, func(name string, value []byte) error {
		viewer, err := service.ParseID(name, value)
		request.Viewer = service.SomeID(viewer)
		return err
	})
	if err != nil {
		return response{}, err
	}
	if request.ID, err = service.ParseID("id", []byte(r.PathValue("id"))); err != nil {
		return response{}, err
	}
	tweet, err := callOperation(s, r, service.GetTweetOperation, &request, 1)
	if err != nil {
		return response{}, err
	}
	return response{http.StatusOK, newTweetBody(&tweet)}, s.retainBytes(r, len(tweet.Text))
}

func (s *Server) deleteTweet(r *http.Request) (response, error) {
	id, err := service.ParseID("id", []byte(r.PathValue("id")))
	if err := cmp.Or(checkNoParameters(r), err); err != nil {
		return response{}, err
	}
	isDeleted, err := callOperation(s, r, service.DeleteTweetOperation, &id, 0)
	return response{http.StatusOK, deletedBody{isDeleted}}, err
}

// A postBody is the body of POST /tweets. Its numbers stay as text, for package service to parse.
type postBody struct {
	Content   *string         `json:"content"`
	ID        *string         `json:"id"`
	To        []string        `json:"to"`
	Flags     *jsontext.Value `json:"flags"`
	Created   *jsontext.Value `json:"created"`
	RetweetOf *string         `json:"retweet_of"`
	ReplyTo   *struct {
		ID     string `json:"id"`
		Author string `json:"author"`
	} `json:"reply_to"`
}

func (s *Server) postTweet(r *http.Request) (response, error) {
	author, token := r.Header.Values("Tweet-User-Id"), r.Header.Values("Idempotency-Key")
	switch {
	case len(author) != 1:
		return response{}, service.Invalidf("the header Tweet-User-Id must be given once, with the author's id")
	case len(token) > 1 || len(token) == 1 && token[0] == "":
		return response{}, service.Invalidf("the header Idempotency-Key must not be empty or given twice")
	}
	body, err := s.readPostBody(r)
	if err != nil {
		return response{}, err
	}
	post, err := body.toPost(author[0])
	if err := cmp.Or(checkNoParameters(r), err); err != nil {
		return response{}, err
	}
	if token != nil {
		post.Token, post.HasToken = []byte(token[0]), true
	}
	id, err := callOperation(s, r, service.PostTweetOperation, post, 0)
	return response{http.StatusCreated, postedBody{id}}, err
}

func (s *Server) readPostBody(r *http.Request) (*postBody, error) {
	newTooLargeError := func() error { return newError("TOOLARGE", "the body exceeds the limit of %d bytes", maxBodyBytes) }
	size := r.ContentLength
	if size > maxBodyBytes {
		return nil, newTooLargeError()
	} else if size < 0 {
		size = maxBodyBytes
	}
	if err := s.retainBytes(r, int(size)); err != nil {
		return nil, err
	}
	var body bytes.Buffer
	if _, err := body.ReadFrom(http.MaxBytesReader(nil, r.Body, maxBodyBytes)); body.Len() == maxBodyBytes && err != nil {
		return nil, newTooLargeError()
	} else if err != nil {
		return nil, service.Invalidf("the body is incomplete")
	}

	p := new(postBody)
	switch err := json.Unmarshal(body.Bytes(), p, json.RejectUnknownMembers(true)); {
	case err != nil:
		return nil, describeDecodeError(err)
	case p.Content == nil && p.RetweetOf == nil:
		return nil, service.Invalidf("the body needs content, or retweet_of")
	case p.To != nil && len(p.To) == 0: // otherwise a post meant for nobody would reach every follower
		return nil, service.Invalidf("to must name a source; leave it out to post to the author's followers")
	}
	return p, nil
}

// describeDecodeError describes a decoding error without Go's type names.
func describeDecodeError(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return service.Invalidf("the body is not valid JSON at byte %d: %v", syntax.ByteOffset, syntax.Err)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, json.ErrUnknownName):
		return service.Invalidf("unknown field %.64q; /openapi.json lists them", semantic.JSONPointer[1:])
	case semantic.JSONPointer == "":
		return service.Invalidf("the body must be a JSON object")
	case semantic.GoType.Kind() == reflect.String:
		return service.Invalidf("%s must be a string", semantic.JSONPointer[1:])
	case semantic.GoType.Kind() == reflect.Slice:
		return service.Invalidf("%s must be an array", semantic.JSONPointer[1:])
	}
	return service.Invalidf("%s must be an object", semantic.JSONPointer[1:])
}

// toPost converts the body of a post by author.
func (body *postBody) toPost(author string) (*service.Post, error) {
	var p service.Post
	var err error
	setOption := func(name string, value []byte) { err = cmp.Or(err, p.SetOption(name, value)) }
	p.Author, err = service.ParseID("author", []byte(author))
	if body.Content != nil {
		p.Text = []byte(*body.Content)
	}
	if body.ID != nil {
		setOption("ID", []byte(*body.ID))
	}
	for _, source := range body.To {
		setOption("TO", []byte(source))
	}
	if body.Flags != nil {
		setOption("FLAGS", *body.Flags)
	}
	if body.Created != nil {
		setOption("CREATED", *body.Created)
	}
	if body.ReplyTo != nil {
		err = cmp.Or(err, p.SetReply([]byte(body.ReplyTo.ID), []byte(body.ReplyTo.Author)))
	}
	if body.RetweetOf != nil {
		setOption("RETWEET", []byte(*body.RetweetOf))
	}
	return &p, err
}
