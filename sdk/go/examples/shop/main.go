// A clerk delegates to a stock keeper, who calls a function of this program.
package main

import (
	"context"
	"fmt"
	"log"

	"rolecast"
)

type query struct {
	Item string `json:"item"`
}

func main() {
	stock := rolecast.NewTool("stock", "Says how many of an item are in stock.",
		func(_ context.Context, q query) (string, error) { return q.Item + ": 42 in stock", nil })
	skills := []rolecast.SkillDefinition{{
		Name:         "keeper",
		Description:  "Knows what is in stock.",
		SystemPrompt: "Look the item up with the stock tool, and report the count.",
		Tools:        []string{"stock"},
	}, {
		Name:         "clerk",
		Description:  "Answers customers.",
		SystemPrompt: "Ask the keeper about stock, then answer in one sentence.",
		Tools:        []string{},
		Delegates:    []string{"keeper"},
	}}

	ctx := context.Background()
	session, err := rolecast.Open(ctx, rolecast.Options{Skills: skills, Tools: []rolecast.Tool{stock}})
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	result, err := session.Run(ctx, "Do you have any lamps?", rolecast.RunOptions{Skills: []string{"clerk"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Content)
}
