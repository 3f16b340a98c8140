# The peers in R, run as worker.py runs the others: Rscript peers.R NAME CORES SMALL FULL ANSWER

need <- function(...) for (package in c(...)) {
  if (!requireNamespace(package, quietly = TRUE)) {
    message("The R package ", package, " is not installed.")
    quit(status = 3)
  }
}

peers <- list(
  glmnet = function(data, timed) {
    need("glmnet")
    fit <- timed(glmnet::glmnet(data$X, data$y, lambda = data$penalties, standardize = FALSE))
    list(coefs = t(as.matrix(fit$beta)))
  },
  cv_glmnet = function(data, timed) {
    need("glmnet", "doParallel")
    doParallel::registerDoParallel(cores = cores)
    fit <- timed(glmnet::cv.glmnet(
      data$X, data$y, lambda = data$penalties, standardize = FALSE, parallel = TRUE
    ))
    list(coef = as.vector(coef(fit, s = "lambda.min"))[-1], penalty = fit$lambda.min)
  },
  leaps = function(data, timed) {
    need("leaps")
    fit <- timed(leaps::regsubsets(data$X, data$y, nvmax = ncol(data$X), really.big = TRUE))
    list(included = summary(fit)$which[, -1])
  }
)

read_npy <- function(path) {
  file <- file(path, "rb")
  on.exit(close(file))
  readBin(file, "raw", 8)
  header <- readChar(file, readBin(file, "integer", size = 2, signed = FALSE))
  shape <- scan(text = gsub(",", " ", sub(".*\\((.*)\\).*", "\\1", header)), quiet = TRUE)
  values <- readBin(file, if (grepl("<i4", header)) "integer" else "double", prod(shape))
  if (length(shape) < 2) values else matrix(values, shape[1], byrow = grepl("False", header))
}

write_npy <- function(values, path) {
  shape <- paste0(if (is.matrix(values)) dim(values) else length(values), ",", collapse = "")
  header <- sprintf("%-117s\n", sprintf("{'descr':'<f8','fortran_order':True,'shape':(%s)}", shape))
  file <- file(path, "wb")
  on.exit(close(file))
  writeBin(c(as.raw(0x93), charToRaw("NUMPY"), as.raw(c(1, 0, 118, 0)), charToRaw(header)), file)
  writeBin(as.double(values), file)
}

load_data <- function(folder) {
  files <- list.files(folder, "\\.npy$")
  data <- setNames(lapply(file.path(folder, files), read_npy), sub("\\.npy$", "", files))
  if (!is.null(data$indptr)) {
    size <- c(length(data$y), length(data$indptr) - 1)
    data$X <- Matrix::sparseMatrix(
      data$indices, p = data$indptr, x = data$entries, dims = size, index1 = FALSE
    )
  }
  data
}

spent <- 0
timed <- function(work) {
  writeLines("start")
  flush(stdout())
  start <- Sys.time()
  force(work)
  seconds <- as.double(Sys.time() - start, units = "secs")
  writeLines(format(seconds))
  flush(stdout())
  spent <<- spent + seconds
  work
}

arguments <- commandArgs(trailingOnly = TRUE)
peer <- peers[[arguments[1]]]
cores <- as.integer(arguments[2])
invisible(peer(load_data(arguments[3]), identity))
data <- load_data(arguments[4])
answer <- peer(data, timed)
dir.create(arguments[5])
for (name in names(answer)) write_npy(answer[[name]], file.path(arguments[5], paste0(name, ".npy")))
for (again in 1:5) if (spent < 1.5) peer(data, timed)
