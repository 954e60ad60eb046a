Measured by ``python -m benchmarks speed --data DIRECTORY`` on AMD EPYC, torch 2.13.0+cpu, scikit-learn 1.9.1.

.. list-table:: Seconds per fit, regression
   :header-rows: 1
   :stub-columns: 1

   * -
     - INRLaplace
     - SFR
     - ensemble
   * - yacht
     - 0.65
     - 0.92
     - 1.61
   * - boston
     - 0.95
     - 1.54
     - 2.42
   * - energy
     - 0.99
     - 1.27
     - 7.21
   * - concrete
     - 1.08
     - 1.79
     - 4.22
   * - wine
     - 0.65
     - 1.36
     - 4.47
   * - kin8nm
     - 5.09
     - 7.57
     - 13.15
   * - power
     - 4.46
     - 6.97
     - 23.71
   * - naval
     - 5.71
     - 8.51
     - 12.17
   * - protein
     - 21.88
     - 31.63
     - 71.34
   * - geometric mean
     - 2.20
     - 3.41
     - 8.06
   * - against INRLaplace
     - 1.00x
     - 1.55x
     - 3.66x

.. list-table:: Seconds per fit, classification
   :header-rows: 1
   :stub-columns: 1

   * -
     - INRLaplace
     - SFR
     - ensemble
   * - glass
     - 0.32
     - 0.33
     - 0.85
   * - ionosphere
     - 0.44
     - 0.53
     - 0.62
   * - cancer
     - 0.59
     - 0.58
     - 1.00
   * - australian
     - 0.53
     - 0.47
     - 0.74
   * - vehicle
     - 0.71
     - 0.86
     - 2.48
   * - waveform
     - 0.82
     - 0.98
     - 1.35
   * - digits
     - 1.28
     - 2.14
     - 6.87
   * - banana
     - 0.75
     - 0.99
     - 4.74
   * - satellite
     - 2.29
     - 4.28
     - 4.54
   * - geometric mean
     - 0.72
     - 0.90
     - 1.79
   * - against INRLaplace
     - 1.00x
     - 1.24x
     - 2.48x

.. list-table:: On kin8nm, satellite (SFR) and energy (the search)
   :header-rows: 1
   :stub-columns: 1

   * -
     - ours
     - against
     - its time
     - ratio
   * - predict_std, 8,192 rows, one member of (50, 50, 20)
     - 57 ms
     - laplace-torch
     - 5.5 s
     - 96.4x
   * - predict_std, 8,192 rows, default members
     - 200 ms
     - laplace-torch
     - 5.5 s
     - 27.6x
   * - predict_std, one row, one member
     - 0.89 ms
     - laplace-torch
     - 1 ms
     - 1.1x
   * - SFR predict_proba, 1,000 rows, one member of (50, 50), 256 points
     - 54 ms
     - laplace-torch's GP
     - 5.3 s
     - 98.3x
   * - SFR partial_fit, 100 rows
     - 83 ms
     - its own fit
     - 3.7 s
     - 44.1x
   * - GridSearchCV, 61 fits, n_jobs=2
     - 32.5 s
     - n_jobs=1
     - 56.9 s
     - 1.7x

.. list-table:: Regressors: a fit on a DataFrame of 2,000 × 10 with text, then calls on 1,000 rows
   :header-rows: 1
   :stub-columns: 1

   * -
     - INRLaplace
     - INRSWAG
     - INRFlow
     - SFR
   * - fit
     - 1.2 s
     - 1.8 s
     - 1.7 s
     - 2.7 s
   * - predict
     - 29 ms
     - 39 ms
     - 44 ms
     - 310 ms
   * - predict_std
     - 30 ms
     - 35 ms
     - 44 ms
     - 310 ms
   * - predict_uncertainty
     - 32 ms
     - 38 ms
     - 46 ms
     - 410 ms
   * - predict_std, one row
     - 2.5 ms
     - 4 ms
     - 5 ms
     - 10 ms
   * - log_predictive_density
     - 29 ms
     - 41 ms
     - 52 ms
     - 380 ms
   * - pickle and load
     - 0.37 ms
     - 0.6 ms
     - 0.59 ms
     - 8.5 ms
   * - predict_interval
     - 32 ms
     - 48 ms
     - 53 ms
     - 340 ms
   * - predict_cdf
     - 30 ms
     - 45 ms
     - 49 ms
     - 350 ms
   * - sample_y, 100 draws
     - 79 ms
     - 96 ms
     - 120 ms
     - 1.2 s
   * - partial_fit, 100 rows
     -
     -
     -
     - 88 ms

.. list-table:: Classifiers: a fit on a DataFrame of 2,000 × 10 with text, then calls on 1,000 rows
   :header-rows: 1
   :stub-columns: 1

   * -
     - INRLaplace
     - INRSWAG
     - INRFlow
     - SFR
   * - fit
     - 550 ms
     - 570 ms
     - 710 ms
     - 920 ms
   * - predict
     - 36 ms
     - 32 ms
     - 30 ms
     - 110 ms
   * - predict_proba
     - 35 ms
     - 37 ms
     - 35 ms
     - 120 ms
   * - predict_std
     - 37 ms
     - 37 ms
     - 37 ms
     - 120 ms
   * - predict_uncertainty
     - 31 ms
     - 35 ms
     - 30 ms
     - 110 ms
   * - predict_std, one row
     - 1.9 ms
     - 1.9 ms
     - 1.8 ms
     - 3.7 ms
   * - log_predictive_density
     - 34 ms
     - 34 ms
     - 31 ms
     - 130 ms
   * - pickle and load
     - 0.35 ms
     - 0.33 ms
     - 0.34 ms
     - 3 ms
   * - partial_fit, 100 rows
     -
     -
     -
     - 48 ms

.. list-table:: INR-Laplace by the table's shape
   :header-rows: 1
   :stub-columns: 1

   * -
     - fit
     - predict_std, 100 rows
     - fit, two threads
   * - 100 × 5
     - 620 ms
     - 6 ms
     - 670 ms
   * - 5,000 × 10
     - 3.7 s
     - 6.5 ms
     - 4.8 s
   * - 5,000 × 500
     - 15.1 s
     - 12 ms
     - 12.5 s
   * - 5,000 × 500, a DataFrame with text
     - 17.8 s
     - 18 ms
     - 13.6 s
   * - 5,000 × 20, 2 classes
     - 1.7 s
     - 3.2 ms
     - 920 ms
   * - 5,000 × 20, 20 classes
     - 2.8 s
     - 5.7 ms
     - 2.3 s
   * - 5,000 × 20, 200 classes
     - 9.9 s
     - 49 ms
     - 8.8 s

.. list-table:: The training loop's FLOP/s relative to a large matrix product, on 5,000 × 10
   :header-rows: 1
   :stub-columns: 1

   * -
     - batch of 64
     - batch of 128
     - batch of 512
   * - 4 × 32 units
     - 20%
     - 24%
     - 29%
   * - 4 × 64 units
     - 28%
     - 36%
     - 41%
   * - 4 × 128 units
     - 43%
     - 53%
     - 60%

``import skinrbdl`` takes 6.0 s; torch and scikit-learn alone take 4.3 s.
