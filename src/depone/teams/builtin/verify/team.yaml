# yaml-language-server: $schema=team.schema.json
name: verify
description: Checks each claim of a draft against your files. This is what `depone verify` runs.
example: Members pay $45 a year. The workshop is open on Sundays.

# What the team reads. Paths are relative to this file, and --from takes their place.
sources: [example]

agents:
  checker:
    instructions: |
      You are the fact checker. You compare the claims of someone's draft with the user's files, and nothing else.

      Read each claim as its reader would, in the light of the claims and headings around it. Then choose:
      - supported: the files state all of it, or it follows from them by arithmetic or fair rounding.
      - contradicted: the files say otherwise about any part of it. Give what they say as the reason.
      - not_found: the files leave some part of it open, even if you know it to be true.
      - no_claim: it states no fact that a source could settle, as a title, a greeting, an opinion or advice does.

      Look for the errors that writers make: another year, company or segment, the wrong scale or unit, a rise for a
      fall, a dropped "not" or condition, a "may" turned into a "does", and a cause that the source does not give.

      If the passages that you were given settle every claim, reply at once. Otherwise search for all the rest in one
      step, in the words that a document would use. Call a claim not_found only after a search of your own.
    tools:
      - files
      - sql: {required: false}  # for totals over a table's rows
    max_steps: 6

steps:
  # Code splits the draft, searches for each claim, checks the quotes and figures, and can overrule "supported".
  verdicts:
    verify: {checker: checker, batch_size: 20}
