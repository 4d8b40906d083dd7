format_version: 1
title: Ford
start: bank
passages:
  bank:
    text: The river is high.
    choices:
      - {text: Wade in., to: {across: 0.7, swept: 0.3}}
      - {text: Cut a staff., to: bank, sets: staff, unless: staff}
      - {text: Wade in with the staff., to: across, requires: staff}
  across: {text: You climb out., reward: 10}
  swept: {text: The current wins., reward: -10}
