# Rerank search results: one record for each query and passage. Sort by answers.relevance.score.
version: 1
name: rerank
fields: [query, passage]

questions:
  relevance:
    type: score
    instructions: How well does the passage answer the query?
    criteria:
      - It is about something else
      - It is on the subject, and does not answer
      - It answers in part
      - It answers in full

rules:
  answers:
    action: show
    when: [{question: relevance, any_of: [2, 3], at_least: 0.5}]

otherwise: hide
