package httpapi

import (
	"net/http"

	"tlcache/internal/service"
)

var pageParameters = parameters{
	"count": false, "maxid": false, "sinceid": false, "minid": false,
	"withflags": false, "withoutflags": false, "noretweets": true, "mutes": false, "collapse": false,
	"withtweets": true, "viewer": false,
}

// rowBytes approximates the memory of a row without its text.
const rowBytes = 64

func (s *Server) readTimeline(r *http.Request) (response, error) {
	request := service.TimelineRequest{Key: []byte(r.PathValue("key")), Page: service.NewPageRequest()}
	if err := pageParameters.parse(r, request.Page.SetOption); err != nil {
		return response{}, err
	}
	if err := request.Validate(); err != nil {
		return response{}, err
	}
	textCount := 0
	if request.Page.WithTweets {
		textCount = request.Page.Count
	}
	page, err := callOperation(s, r, service.ReadTimelineOperation, &request, textCount)
	if err != nil {
		return response{}, err
	}
	size := rowBytes * len(page.Entries)
	for i := range page.Details {
		size += len(page.Details[i].Text)
	}
	if err := s.retainBytes(r, size); err != nil {
		return response{}, err
	}
	if request.Page.WithTweets {
		return newPageResponse(page, func(i int) detailedRow { return newDetailedRow(&page.Entries[i], &page.Details[i]) }), nil
	}
	return newPageResponse(page, func(i int) entryRow { return newEntryRow(&page.Entries[i]) }), nil
}

func newPageResponse[Row any](page service.Page, newRow func(index int) Row) response {
	rows := make([]Row, len(page.Entries))
	for i := range rows {
		rows[i] = newRow(i)
	}
	return response{http.StatusOK, &pageBody[Row]{rows}}
}
