package edgelist

import (
	"fmt"
	"strings"
	"testing"
)

const dumpScript = "--\n-- PostgreSQL database dump\n--\nSET row_security = off;\n" +
	"COPY public.blocks (account_id, target_account_id) FROM stdin;\n8\t9\nCOPY follows (a, b) FROM stdin;\n\\.\n\n" +
	"COPY public.follow_requests (account_id, target_account_id) FROM stdin;\n5\t6\n\\.\n\n" +
	"COPY public.\"follows\" (uri, id, target_account_id, account_id, deleted_at) FROM stdin;\n" +
	"\"a # b\t70\t2\t1\t\\N\n# c\t71\t4\t3\t\\N\n\\N\t72\t4\t7\t2024-02-01\n\\.\n\n" +
	"COPY public.likes (user_id, post_id) FROM stdin;\n23\t36\n\\.\n"

var tableCases = []struct{ text, columns, where, table, edges, message string }{
	{text: "from,to,Status\n1,2,Accepted\n3,4,pending\n5,6,blocked\n7,8,rejected\n9,1,deleted\n", edges: "1>2"},
	{text: "from,to,status\n1,2,active\n3,4,limbo\n", edges: "1>2", message: `line 3: "limbo" in column 3 is not known to mean an active follow: list the values that do with --where 3=VALUE`},
	{text: "follower_id,following_id,state\n1,2,2\n3,4,1\n", message: `line 3: "1" in column 3`},
	{text: "follower_id,following_id,state\n1,2,2\n3,4,1\n", where: "state=2", edges: "1>2"},
	{text: "from,to,status\n1,2,a\n3,4,b\n", where: "3=*", edges: "1>2 3>4"},
	{text: "from,to\n1,2\n", where: "state=2", message: "does not have"},
	{text: "from,to,state\n1,2,Ohio\n3,4,CA\n", edges: "1>2 3>4"},
	{text: "from,to,is_accepted\n1,2,t\n3,4,f\n5,6,\n", edges: "1>2"},
	{text: "from,to,pending\n1,2,0\n3,4,TRUE\n5,6,\n", edges: "1>2 5>6"},
	{text: "from,to,accepted_at,deleted_at\n1,2,2024-02-01,NULL\n3,4,,\n5,6,2024-02-01,2024-03-01\n", edges: "1>2"},
	{text: "from,to,type\n1,2,follow\n3,4,block\n5,6,other\n", edges: "1>2 5>6"},
	{text: "1,2,accepted\n3,4,pending\n", edges: "1>2"},
	{text: "a_id,b_id,status\n1,2,accepted\n3,4,pending\n", columns: "1,2", edges: "1>2"},
	{text: "from,to\n1,2\nfrom,to,pending\n3,4,1\n", edges: "1>2", message: "line 3: the header"},

	{text: "40\t7\t9\n44\t3\t9\n51\t8\t9\n", message: "--columns"},
	{text: "51,7,9\n44,3,2\n40,8,5\n", message: "--columns"},
	{text: "4,7,tag:a\n6,3,tag:b\n9,8,tag:a\n", message: "--columns"},
	{text: "40\t7\t9\n44\t3\t9\n51\t8\t9\n", columns: "2,3", edges: "7>9 3>9 8>9"},
	{text: "1 2 5\n1 3 6\n4 2 7\n", edges: "1>2 1>3 4>2"},
	{text: "1 2 1700000000\n3 4 1700000005\n5 6 1700000009\n", edges: "1>2 3>4 5>6"},

	{text: "Member.id|Member.id|since\n1|2|2020-01-01\nMember.id|Member.id|since\n3|4|2020-01-01\n", columns: "1,2", edges: "1>2 3>4"},
	{text: "from,to\n1,2\nto,from\n4,3\n", columns: "1,2", edges: "1>2", message: "moves the columns"},
	{text: "from,to\n1,2\n\nuser_id,post_id\n23,36\n", edges: "1>2", message: "line 4: \"user_id,post_id\" looks like the header of another table"},

	{text: dumpScript, edges: "1>2 3>4"},
	{text: dumpScript, table: "follow_requests", edges: "5>6"},
	{text: dumpScript, table: "public.likes", message: "--columns"},
	{text: dumpScript, table: "absent", message: `"public.blocks"`},
	{text: dumpScript + "COPY old.follows (a, b) FROM stdin;\n8\t9\n\\.\n", edges: "1>2 3>4", message: "--table"},
	{text: "COPY follows (a, b) FROM stdin;\n1\t2\n3\t4", edges: "1>2", message: "truncated"},
	{text: "INSERT INTO likes VALUES\n(1,2,3,4),\n(5,6,7,8);\n", columns: "2,3", message: "no COPY statement"},
}

func TestTablesLoadOnlyActiveFollows(t *testing.T) {
	for _, test := range tableCases {
		options := Options{Table: test.table}
		if test.columns != "" {
			if err := options.Columns.UnmarshalText([]byte(test.columns)); err != nil {
				t.Fatal(err)
			}
		}
		if test.where != "" {
			options.Where = make([]Condition, 1)
			if err := options.Where[0].UnmarshalText([]byte(test.where)); err != nil {
				t.Fatal(err)
			}
		}
		got := readAll(strings.NewReader(test.text), options)
		hasError := got.bad != nil || got.fatal != nil
		if strings.Join(got.edges, " ") != test.edges || hasError != (test.message != "") || !strings.Contains(fmt.Sprint(got.bad, got.fatal), test.message) {
			t.Errorf("%q: got %v, %v and %v, expected %q and %q", test.text, got.edges, got.bad, got.fatal, test.edges, test.message)
		}
	}
}
