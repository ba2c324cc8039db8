"""Measurements as a reader without machine learning would say them."""

import pandas as pd

SAME, MOSTLY = 0.95, 0.85
LARGELY, PARTLY = 0.5, 0.2
"""Of the way from chance to identical heatmaps."""

CAUSES = {
    "class-order": "A model's answers are given the wrong names",
    "preprocessing": "A model gets its pictures in a form that it didn't learn from",
    "stale-batchnorm": "A model's stored averages don't fit these pictures",
    "shortcut": "The student goes by an irrelevant cue, not by the subject",
    "leakage": "Some pictures used for scoring were also used for learning",
    "rare-classes": "The student does badly on classes with few examples",
    "domain-shift": "The pictures differ from those that the student learnt from",
    "label-noise": "Some of the training pictures seem to be wrongly labelled",
    "unstable-loss": "The student's training was erratic",
    "hint-dominates": "One part of the student's training crowded out the rest",
    "hint-inactive": "One part of the student's training had no effect",
    "temperature": "The teacher's answers were blurred too much or too little in training",
    "dead-units": "Part of the student never responds to anything",
    "overfitting": "The student memorised its training pictures",
    "capacity": "The student may be too small for the task",
    "undertrained": "The student may not have been trained for long enough",
    "weak-teacher": "The teacher has little to teach this student",
    "logit-scale": "The teacher's confidence is on a misleading scale",
    "no-dark-knowledge": "The teacher's answers say no more than the labels do",
    "teacher-conflict": "The teachers contradict each other",
}


def same_decisions(overall: pd.Series) -> str:
    if overall["agreement"] >= SAME:
        return "Yes, almost always"
    return "Mostly" if overall["agreement"] >= MOSTLY else "No"


def same_reasons(likeness: pd.DataFrame, checks: pd.DataFrame) -> str:
    if likeness.empty or checks.empty or (checks["verdict"] != "passes").any():
        return "It can't be told"
    row = likeness.iloc[0]
    closeness = (row["agreement"] - row["chance"]) / max(1 - row["chance"], 1e-9)
    if row["agreement_low"] <= row["chance"] or closeness < PARTLY:
        return "No"
    return "Largely" if closeness >= LARGELY else "Only in part"
