#!/bin/bash
python3 -I -V || exit
python3 -I /tests/check.py
echo $(($? == 0)) >/logs/verifier/reward.txt
