//go:build !race

package test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"tlcache/internal/testutil/model"
	"tlcache/internal/testutil/testenv"
)

func TestRealGraphsSurviveAKill(t *testing.T) {
	testenv.SkipUnlessFull(t)
	t.Parallel()
	for _, graph := range []struct {
		file  string
		users int
	}{
		{"wiki-Vote.txt", 7115},
		{"higgs-mention_network.edgelist", 116_408},
	} {
		t.Run(graph.file, func(t *testing.T) {
			t.Parallel()
			path, dir := testenv.SharedData(t, graph.file), t.TempDir()
			m := model.New(model.Config{TimelineCap: 800, Now: time.Now})
			users := loadGraph(t, m, path)
			if len(users) != graph.users {
				t.Fatalf("read %d users, expected %d", len(users), graph.users)
			}
			var posts, reads []command
			for _, user := range users {
				posts = append(posts, cmd("TWEET.POST", user, "hello"))
				reads = append(reads, cmd("TL.RANGE", "home:"+user, "COUNT", 1000, "PACKED"))
			}
			reads = append(reads, cmd("DBSIZE"))
			checkHomes := func(s *daemonProcess) {
				t.Helper()
				for i, got := range s.pipeline(reads) {
					s.compare(reads[i], m.Do(reads[i]...), got)
				}
			}

			s := startDaemonProcess(t, dir)
			runProgram(t, getProgramPath(t, "tlctl"), "import", "follows", path, "--addr", s.addr)
			checkHomes(s) // This also makes the windows resident for fan-out.
			for i, id := range s.mustPipeline(posts) {
				s.compare(posts[i], m.Do(cmd(posts[i], "ID", id)...), id)
			}
			checkHomes(s)
			s.expect(model.OK, cmdf("FANOUT.WAIT"))
			checkHomes(s)

			s.kill()
			checkHomes(startDaemonProcess(t, dir))
		})
	}
}

// loadGraph adds the follows of the edge list at path to m, and returns the list's users.
func loadGraph(t testing.TB, m *model.Model, path string) []string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	users := map[string]bool{}
	for line := range strings.Lines(string(text)) {
		if edge := strings.Fields(line); !strings.HasPrefix(line, "#") {
			m.Do("TL.FOLLOW", "home:"+edge[0], edge[1])
			users[edge[0]], users[edge[1]] = true, true
		}
	}
	return slices.Sorted(maps.Keys(users))
}
