package backlog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// sentBefore stands for the tasks that a project has.
func sentBefore(name string) bool { return slices.Contains([]string{"old", "issue-3"}, name) }

// outcome sums up an item as "name<prerequisites", "name=state" or "name!fault".
func outcome(it *Item) string {
	switch {
	case it.State != Open:
		return it.Name + "=" + string(it.State)
	case it.Fault != nil:
		return it.Name + "!" + it.Fault.Error()
	case it.After != nil:
		return it.Name + "<" + strings.Join(it.After, ",")
	}
	return it.Name
}

// matches compares a fault by its start only.
func matches(got, want string) bool {
	return got == want || strings.Contains(want, "!") && strings.HasPrefix(got, want)
}

func TestFile(t *testing.T) {
	for text, want := range map[string]string{
		"after: login, search\nDo.":                              "x<login,search",
		"# T\n\nDepends on: login and old":                       "x<login,old",
		"# T\nafter: login.md":                                   "x<login",
		"# T\nAfter: [the form](../todo/login.md), [s](search)":  "x<login,search",
		"# T\n- **Blocked-by:** `Login`.":                        "x<login",
		"# T\nDEPENDS_ON : T-7 (for its session)":                "x<login",
		"# T\n> Blocked by login":                                "x<login",
		"# T\nAfter #3":                                          "x<issue-3",
		"# T\nafter： Log in, at last":                            "x<login",
		"# T\n## 2. Dependencies\n\n- login\n- old\n\nText\n- a": "x<login,old",
		"---\ndependencies:\n  - t-7\nlabels:\n  - a\n---\nDo.":  "x<login",
		"---\ndependsOn: ['login', \"search\"] # both\n---\nDo.": "x<login,search",
		"---\ndependencies: []\nstatus: To Do\n---\nDo.":         "x",
		"Do.\nDependencies: None (it can start at once)":         "x",
		"## Dependencies\n- Depends on #3 (the API)\n- login":    "x<issue-3,login",
		"Do.\nDepends on: paid":                                  "x",

		"Do.\nBefore: slow\nAfter: fast":              "x",
		"Do.\nAfter: the page opens at once":          "x",
		"Do.\nDepends on the weather":                 "x",
		"Do.\nAfter login, show the page.":            "x",
		"Do.\n```yaml\ndepends_on:\n  - db\n```":      "x",
		"Do.\n<!--\nBlocked by: #1\n-->\nStatus: 404": "x",

		"Do.\nAfter: lgoin":                      "x!line 2: it comes after `lgoin`, which is no task",
		"Do.\nAfter: when the login is there":    "x!line 2: it comes after `when the login",
		"Do.\nAfter: login, or else some others": "x!line 2: it comes after `or else",
		"Do.\nBlocked by #99 for the time being": "x!line 2: it comes after `#99 for",
		"after: all else is over\nDo.":           "x!line 1: it comes after",
		"---\nafter: all else is over\n---\nDo.": "x!line 2: it comes after",
		"Do.\nAfter: later":                      "x!line 2: it comes after later.md, which is set aside",
		"---\nstatus: shipped\n---\nDo.":         "x!its status `shipped` is unknown",

		"---\nstatus: \"Done\"\nafter: lost\n---\nDo.": "x=done",
		"# T\n**Status:** ✅ Completed":                 "x=done",
	} {
		items := []*Item{
			File("todo/x.md", text),
			File("todo/login.md", "---\nid: T-7\ntitle: Log in, at last\n---\nDo."),
			File("search.txt", "Do."),
			File("paid.md", "Status: done"),
			File("later.md", "Status: deferred"),
		}
		if Link(items, sentBefore); !matches(outcome(items[0]), want) {
			t.Errorf("%q:\n got %s\nwant %s", text, outcome(items[0]), want)
		}
	}
}

func TestEach(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"checklist", "# To do\n- [ ] Dig\n  - [ ] a step\n* [X] Plan\n  - [ ] Left over\n1. [] Fill (after: dig)\n" +
			"- [-] Half\n- an idea\n- [1](url)\n```\n- [ ] sample\n```",
			"dig|plan=done|left-over|fill<dig|half!its box holds|=listed without a box"},
		{"prerequisites below and beside", "[ ] Dig\n[ ] Fill\n  Blocked by: Dig\n[ ] Sow - depends on fill, old",
			"dig|fill<dig|sow<fill,old"},
		{"a mistyped title", "- [ ] Dig a well\n-\u00a0[ ] Fill\n\u00a0 after: Dig a wel", "dig-a-well|fill!line 3"},
		{"twins", "- [ ] Dig\n- [ ] dig.\n- [x] Dig", "dig!f:1 and f:2 would be one|dig!f:1 and f:2|dig=done"},
		{"plan in steps", "- [x] T1 A\n- [ ] T2 B\n- [ ] T3 [P] C\n- [ ] T4 [P] D (depends on T3 failing)\n" +
			"## Next\n- [ ] T5 [P] E\n- [ ] T6 F",
			"t1-a=done|t2-b|t3-c<t2-b|t4-d<t2-b,t3-c|t5-e<t3-c,t4-d|t6-f<t5-e"},
		{"stories", `{"description": "All", "userStories": [{"id": "US-1", "title": "A", "passes": true},
			{"id": "US-2", "title": "B", "passes": false},
			{"id": "US-3", "title": "C", "dependsOn": ["US-1", "US-2"]}]}`,
			"us-1-a=done|us-2-b|us-3-c<us-2-b"},
		{"tagged", `{"master": {"metadata": {}, "tasks": [{"id": 1, "title": "A", "status": "in-progress"},
			{"id": 2, "title": "B", "dependencies": [1], "subtasks": [{"id": 1, "title": "b", "dependencies": [9]}]},
			{"id": 3, "title": "C", "status": "deferred"}, {"id": 4, "title": "D", "dependencies": ["9"]}]}}`,
			"1-a|2-b<1-a|3-c=set aside|4-d!it comes after `9`"},
		{"lines", `{"id": "bd-1", "title": "All", "issue_type": "epic"}
			{"id": "bd-1.1", "title": "A", "dependencies": [{"depends_on_id": "bd-1", "type": "parent-child"}]}
			{"id": "bd-2", "title": "B", "dependencies": [{"depends_on_id": "bd-1.1", "type": "blocks"}]}`,
			"bd-1=set aside|bd-1-1|bd-2<bd-1-1"},
		{"issues", `[{"id": "I_x", "number": 5, "title": "A", "state": "OPEN", "body": "Do.\r\nBlocked by #3, #6"},
			{"number": 6, "title": "B", "blockedBy": {"nodes": [{"number": 1, "state": "CLOSED"}, {"number": 3}]}},
			{"number": 7, "title": "C", "state": "CLOSED"}]`,
			"issue-5<issue-3,issue-6|issue-6<issue-3|issue-7=done"},
		{"not understood", `[{"id": 1}, 7, {"title": "A", "status": 2}]`, "!it has no|!it has no|a!its status `2`"},
	} {
		items, err := Each("f", c.text)
		Link(items, sentBefore)
		var got []string
		for _, it := range items {
			got = append(got, outcome(it))
		}
		if err != nil || !slices.EqualFunc(got, strings.Split(c.want, "|"), matches) {
			t.Errorf("%s: %v\n got %s\nwant %s", c.name, err, strings.Join(got, "|"), c.want)
		}
	}
}

func TestEachRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"- Dig\n- Fill":                              "neither JSON nor a checklist",
		`{"title": "A"} {"title": `:                  "broken, after 1 items",
		`{"a": {"tasks": []}, "b": {"tasks": [{}]}}`: "several lists",
		strings.Repeat("- [ ] Dig\n", maxItems+1):    "limit of 10,000",
		strings.Repeat("{}\n", maxItems+1):           "limit of 10,000",
	} {
		if _, err := Each("f", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestText(t *testing.T) {
	first := func(text string) *Item {
		items, _ := Each("f", text)
		return items[0]
	}
	for it, want := range map[*Item]string{
		File("f", "after: a\n\nDo.\n"): "Do.\n",
		File("f", "---\ntitle: 'Dig'\nstatus: todo\nupdated_date: today\nsize: 3\n---\nDeep."): "Dig\n\nDeep.\n\n" +
			"title: 'Dig'\nsize: 3",
		first("## Garden\n- [ ] Dig\ndeep\n\n  - [ ] first\n\nProse."): "Dig\ndeep\n\n  - [ ] first\n\n" +
			"Listed under: Garden",
		first(`{"title": "Dig", "description": "Deep.", "acceptanceCriteria": ["Dry", "Dark"], "updatedAt": "1 May",
			"hint": "Use the big spade."}`): "Dig\n\nDeep.\n\nacceptanceCriteria:\n- Dry\n- Dark\n\n" +
			"hint:\nUse the big spade.",
	} {
		if it.Text != want {
			t.Errorf("got %q\nwant %q", it.Text, want)
		}
	}
}

func TestNames(t *testing.T) {
	for file, want := range map[string]string{
		"a/login.md": "login", "upgrade-v1.2": "upgrade-v1.2", "v1.2.md": "v1.2", ".plan": ".plan", "塗装 1.txt": "塗装 1",
	} {
		if got := fileName(file); got != want {
			t.Errorf("%s is named %s, want %s", file, got, want)
		}
	}
	// A name that changed with a release would run its task again.
	if got := titleName("Add priority field to the database"); got != "add-priority-field-to-the-f12f05" {
		t.Errorf("a long title is named %s", got)
	}
	names := []string{titleName("Support C"), titleName("Support C++"), titleName("Support C#"), titleName("🎉")}
	for i := range 500 {
		names = append(names, fileName(fmt.Sprint(strings.Repeat("long ", 20), i, ".md")))
	}
	seen := map[string]bool{"": true}
	for _, name := range names {
		if seen[name] || len(name) > 40 {
			t.Errorf("%q is long, empty or taken", name)
		}
		seen[name] = true
	}
}

func TestIsList(t *testing.T) {
	for _, c := range []struct {
		file, text string
		want       bool
	}{
		{"TODO.md", "- [ ] Dig", true},
		{"login.md", "Do.\n- [ ] Test it", false},
		{"tasks.md", "Dig a cave.", false},
		{"prd.json", `{"userStories": [{"title": "A"}]}`, true},
		{"port.json", `{"port": 80}`, false},
	} {
		if got := IsList(c.file, c.text); got != c.want {
			t.Errorf("%s: got %v", c.file, got)
		}
	}
}
