// Publish merges the output of tlctl bench --json into comparison.jsonl, and regenerates
// comparison.svg and the tables in performance.md.
//
//	publish DOCS-DIRECTORY < new.jsonl
package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tlcache/internal/ctl/bench"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: publish DOCS-DIRECTORY < new.jsonl")
		os.Exit(2)
	}
	if err := publishResults(os.Args[1], os.Stdin); err != nil {
		fmt.Fprintln(os.Stderr, "publish:", err)
		os.Exit(1)
	}
}

func publishResults(docsDirectory string, input io.Reader) error {
	resultsPath, pagePath := filepath.Join(docsDirectory, "comparison.jsonl"), filepath.Join(docsDirectory, "performance.md")
	saved, err := os.ReadFile(resultsPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	results, err := mergeResults(io.MultiReader(bytes.NewReader(saved), input))
	if err != nil {
		return err
	}
	var merged bytes.Buffer
	encoder := jsontext.NewEncoder(&merged) // ends each value with a newline
	for _, r := range results {
		if err := json.MarshalEncode(encoder, r); err != nil {
			return err
		}
	}
	// Write the results first, so that an error in performance.md loses no measurement.
	if err := os.WriteFile(resultsPath, merged.Bytes(), 0o644); err != nil {
		return err
	}

	page, err := os.ReadFile(pagePath)
	if err != nil {
		return err
	}
	filled, err := fillTables(string(page), results)
	if err != nil {
		return fmt.Errorf("%s: %w", pagePath, err)
	}
	return errors.Join(
		os.WriteFile(pagePath, []byte(filled), 0o644),
		os.WriteFile(filepath.Join(docsDirectory, "comparison.svg"), renderChart(results), 0o644))
}

// mergeResults returns the last result for each workload and fsync setting, in the order of
// [bench.ListWorkloads]. A result without a ratio never replaces one with a ratio, and an
// isolation result replaces only the cases that it has.
func mergeResults(input io.Reader) ([]result, error) {
	var results []result
	for decoder := jsontext.NewDecoder(input); ; {
		var r result
		if err := json.UnmarshalDecode(decoder, &r); err == io.EOF { //nolint:errorlint // only an unwrapped io.EOF is the end of the input
			return results, nil
		} else if err != nil {
			return nil, fmt.Errorf("read results: %w", err)
		}
		if r.getWorkloadIndex() < 0 || len(r.Servers) == 0 {
			return nil, fmt.Errorf("result for workload %q: unknown workload or no servers", r.Workload)
		}
		if r.Scale != 1 {
			return nil, fmt.Errorf("%s ran at scale %v, and only full scale is published", r.Workload, r.Scale)
		}
		for i := range r.Servers {
			r.Servers[i].Addr, r.Servers[i].Rounds = "", nil
		}
		switch i, found := slices.BinarySearchFunc(results, r, compareResults); {
		case !found:
			results = slices.Insert(results, i, r)
		case r.Ratio > 0 || results[i].Ratio == 0:
			r.Cases = mergeCases(results[i].Cases, r.Cases)
			results[i] = r
		}
	}
}

// mergeCases returns the results in newer, and those in older for the other cases, in the order
// of [bench.ListIsolationCases].
func mergeCases(older, newer []bench.CaseResult) (merged []bench.CaseResult) {
	candidates := slices.Concat(newer, older)
	for _, c := range bench.ListIsolationCases() {
		if caseResult, found := findCase(candidates, c.Name); found {
			merged = append(merged, caseResult)
		}
	}
	return merged
}

// findCase returns the first of caseResults for the case with the given name.
func findCase(caseResults []bench.CaseResult, name string) (_ bench.CaseResult, found bool) {
	for _, r := range caseResults {
		if r.Case == name {
			return r, true
		}
	}
	return bench.CaseResult{}, false
}

type result struct{ bench.Result }

func compareResults(a, b result) int {
	return cmp.Or(cmp.Compare(a.getWorkloadIndex(), b.getWorkloadIndex()), cmp.Compare(a.getTestedServer().Fsync, b.getTestedServer().Fsync))
}

func (r result) getWorkloadIndex() int {
	return slices.IndexFunc(bench.ListWorkloads(), func(w bench.Workload) bool { return w.Name == r.Workload })
}

func (r result) getTestedServer() bench.ServerResult { return r.Servers[0] }

// findBestPeer returns the highest-scoring peer result for variant, or for any variant if
// variant is "".
func (r result) findBestPeer(variant string) (best bench.ServerResult) {
	for _, o := range r.Servers[1:] {
		if (variant == "" || o.Variant == variant) && o.Median.Score() > best.Median.Score() {
			best = o
		}
	}
	return best
}

// computeBaselineRatio returns the ratio to the peers' baseline variant and its name, or 0 if
// the baseline is also their best variant.
func (r result) computeBaselineRatio() (ratio float64, variant string) {
	baseline := r.findBestPeer(r.Servers[1].Variant)
	if baseline.Variant == r.findBestPeer("").Variant || baseline.Median.Score() == 0 {
		return 0, ""
	}
	return r.getTestedServer().Median.Score() / baseline.Median.Score(), baseline.Variant
}

// formatTitle returns the workload's title, with the fsync setting if the best peer used the
// same one.
func (r result) formatTitle() string {
	title := bench.ListWorkloads()[r.getWorkloadIndex()].Title
	if fsync := r.getTestedServer().Fsync; fsync == r.findBestPeer("").Fsync {
		return title + ", fsync " + fsync
	}
	return title
}
